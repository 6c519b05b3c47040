"""Learn a plant's normal operation, then find when a batch leaves it and which sensor is to blame.

    python examples/plant_monitoring.py [NORMAL.csv BATCH.csv]

The simulated fault is a thermometer that reads 4 degrees high from row 301 on. The load moves
it about as much, so a limit on each sensor would seldom see it.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from rankfold import Reducer


def simulate(rows: int, seed: int) -> pd.DataFrame:
    """Twenty sensors that follow three slow quantities, such as load, feed and weather."""
    rng = np.random.default_rng(seed)
    drivers = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, 3)), axis=0)
    response = np.random.default_rng(0).uniform(-4, 4, size=(3, 20))
    kinds = ("temperature", "pressure", "flow", "level")
    names = [f"{kind}_{unit}" for kind in kinds for unit in range(1, 6)]
    return pd.DataFrame(80 + drivers @ response + rng.normal(0, 0.4, (rows, 20)), columns=names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="normal operation, then the batch to judge")
    files = parser.parse_args().files
    if len(files) == 2:
        normal, batch = (pd.read_csv(file).select_dtypes("number") for file in files)
    elif files:
        parser.error("give two files, or none")
    else:
        normal, batch = simulate(3000, seed=1), simulate(500, seed=2)
        batch.loc[300:, "temperature_3"] += 4

    reducer = Reducer(time_order=True).fit(normal)
    rows = reducer.diagnose(batch)
    print(f"{normal.shape[1]} sensors follow {reducer.n_components_} underlying quantities.")
    print(f"{rows.alarm.sum()} of {len(rows)} rows raise an alarm.")

    for event in reducer.events(batch).nlargest(1, "alarms").itertuples():
        print(f"The longest event starts at row {event.start + 1} and lasts {event.rows} rows:")
        for sensor, direction in zip(event.columns, event.directions, strict=True):
            print(f"  {sensor} is {direction}")
    print(f"The batch as a whole: {reducer.drift(batch).verdict}.")


if __name__ == "__main__":
    main()
