"""Turn a machine's sensors into one health index, and see how early it warns of wear.

    python examples/machine_health.py [READINGS.csv] [--healthy 1000]

Rows are in time order, and the first ones are known to be healthy. The simulated bearing starts to
wear at row 2,000, while the changing load moves every sensor far more than the wear does.
"""

import argparse

import numpy as np
import pandas as pd

from rankfold import Reducer

WINDOW = 25


def simulate(rows: int = 3000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    load, ambient = rng.uniform(-1, 1, (2, rows))
    wear = np.clip((np.arange(rows) - 2000) / 1000, 0, None)
    readings = {
        "current": 40 + 12 * load,
        "power": 22 + 7 * load,
        "torque": 140 + 45 * load,
        "speed": 1480 - 15 * load,
        "motor_temperature": 60 + 9 * load + 6 * ambient,
        "oil_temperature": 50 + 5 * load + 7 * ambient,
        "oil_pressure": 4 - 0.2 * load - 0.5 * ambient,
        "air_temperature": 20 + 8 * ambient,
        "casing_vibration": 1.5 + 0.6 * load,
        "bearing_temperature": 55 + 8 * load + 6 * ambient + 3 * wear,
        "bearing_vibration": 2 + 0.9 * load + 0.6 * wear,
    }
    table = pd.DataFrame(readings)
    return table + rng.normal(0, 0.08, table.shape) * table.std().to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--healthy", type=int, default=1000, help="how many rows to learn from")
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.file).select_dtypes("number") if arguments.file else simulate()
    if not WINDOW < arguments.healthy <= len(table) - WINDOW:
        parser.error(f"--healthy must be over {WINDOW}, and leave {WINDOW} rows to judge")
    healthy, later = table[: arguments.healthy], table[arguments.healthy :]

    reducer = Reducer().fit(healthy)
    usual, limit = reducer.diagnose(healthy).distance.median(), reducer.limits_.distance
    # 100 is as in training, and at 0 every other row raises an alarm. The median ignores spikes.
    distance = reducer.diagnose(later).distance.rolling(WINDOW, min_periods=WINDOW // 2).median()
    health = (100 * (limit - distance) / (limit - usual)).clip(0, 100).dropna()

    print("   row  health")
    for row, value in health.iloc[np.linspace(0, len(health) - 1, 11).astype(int)].items():
        print(f"{row + 1:6}  {value:6.0f}  {'#' * round(value / 4)}")
    if (health < 50).any():
        warning = (health < 50).idxmax()
        suspects = reducer.contributions(later.loc[warning:]).median().nlargest(2).index
        print(f"Health falls below 50 at row {warning + 1}. Look at: {', '.join(suspects)}.")
    else:
        print("Health never falls below 50.")


if __name__ == "__main__":
    main()
