"""Group customers by their behaviour, and say what sets each group apart.

    python examples/customer_segments.py [CUSTOMERS.csv] [--segments 4]

The simulated table has gaps and a few amounts entered in cents. Those mistakes mislead k-means
on standardised columns, but not on the features.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from rankfold import Reducer

HABITS = {
    "families": ["groceries", "toys", "school", "household"],
    "travellers": ["flights", "hotels", "taxis", "restaurants"],
    "gamers": ["games", "hardware", "streaming", "snacks"],
    "gardeners": ["plants", "tools", "furniture", "books"],
}


def simulate(rows: int = 2000) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    kinds = rng.choice(list(HABITS), rows)
    spending = pd.DataFrame(
        {
            category: rng.gamma(8, np.where(kinds == kind, 14, 5))
            for kind, categories in HABITS.items()
            for category in categories
        }
    )
    chance = rng.random(spending.shape)
    return spending.mask(chance < 0.001, 100 * spending).mask(chance > 0.95), kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="one row per customer; every number is used")
    parser.add_argument("--segments", type=int, default=len(HABITS))
    arguments = parser.parse_args()
    table, truth = (pd.read_csv(arguments.file), None) if arguments.file else simulate()
    table = table.select_dtypes("number").dropna(how="all")

    reducer = Reducer().fit(table)
    kmeans = KMeans(arguments.segments, n_init=10, random_state=0)
    segments = kmeans.fit_predict(reducer.transform(table))
    print(f"{table.shape[1]} columns became {reducer.n_components_} features.")
    for segment, members in table.groupby(segments):
        lift = (members.median() - reducer.center_) / reducer.scale_
        traits = [
            f"{column} {members[column].median():.3g} (all: {table[column].median():.3g})"
            for column in lift.abs().nlargest(3).index
        ]
        print(f"Segment {segment + 1}, {len(members):,} customers: {', '.join(traits)}")

    if truth is not None:
        plain = kmeans.fit_predict(((table - table.mean()) / table.std()).fillna(0))
        ours, theirs = (adjusted_rand_score(truth, found) for found in (segments, plain))
        print(f"Agreement with the true groups: {ours:.2f}; on standardised columns {theirs:.2f}.")


if __name__ == "__main__":
    main()
