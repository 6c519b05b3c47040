"""Find the level, slope and curvature factors in daily changes of a yield curve.

    python examples/yield_curve.py [RATES.csv]

A file has a date in its first column, then one rate in percent for each maturity, shortest first.
Gaps are fine. The simulated curves follow Nelson and Siegel's model.
"""

import argparse

import numpy as np
import pandas as pd

from rankfold import Reducer

SHAPES = {0: "level", 1: "slope", 2: "curvature"}
"""By how often a factor changes sign along the curve."""


def simulate(days: int = 2500) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    years = np.array([0.25, 0.5, 1, 2, 3, 5, 7, 10, 20, 30])
    slope = (1 - np.exp(-years / 2)) / (years / 2)
    shapes = np.stack([np.ones_like(years), slope, slope - np.exp(-years / 2)])
    factors = np.array([5, -2, 0]) + rng.normal(0, [0.05, 0.05, 0.09], (days, 3)).cumsum(axis=0)
    rates = pd.DataFrame(
        factors @ shapes + rng.normal(0, 0.003, (days, len(years))),
        index=pd.bdate_range("2015-01-01", periods=days),
        columns=[f"{each:g}y" for each in years],
    )
    rates.iloc[500:1100, -1] = np.nan  # the longest bond was not issued for a while
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    file = parser.parse_args().file
    rates = pd.read_csv(file, index_col=0, parse_dates=True).sort_index() if file else simulate()
    changes = 100 * rates.diff().dropna(how="all")

    # Every column is in basis points, so none needs scaling.
    reducer = Reducer(n_components=3, scaling="none").fit(changes)
    moves = reducer.loadings("correlation")
    crossings = np.count_nonzero(np.diff(np.sign(moves)), axis=1)
    shares = reducer.explained_variance_ratio_
    moves.index = [
        f"{SHAPES.get(count, 'other')} ({share:.1%})"
        for count, share in zip(crossings, shares, strict=True)
    ]
    print(f"Three factors explain {shares.sum():.1%} of {len(changes):,} daily changes.")
    print("A move of one standard deviation in each, in basis points:")
    print(moves.round(1).to_string())

    odd = reducer.diagnose(changes).nlargest(3, "q")
    print("The days that they explain least:")
    for day, row in odd.iterrows():
        print(f"  {day:%Y-%m-%d}: {np.sqrt(row.q):.1f} basis points left over")


if __name__ == "__main__":
    main()
