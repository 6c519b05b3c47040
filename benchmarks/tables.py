"""Tables in memory: simulated ones, and the real ones where they are at hand."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
PLANT_FAULTS = (1, 4, 5, 7, 11, 13, 17, 19)
PLANT_FAULT_START = 160
KINDS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 0.8, shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
    "in time order": lambda rng, shape: lfilter([0.6], [1, -0.8], rng.normal(size=shape), axis=0),
}


class Process:
    """Shared factors seen through noisy columns, each in its own unit. Each call gives new rows."""

    def __init__(self, columns: int, rank: int = 10, kind: str = "Gaussian", seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.draw = KINDS[kind]
        self.loadings = self.rng.normal(size=(rank, columns)) * np.linspace(1.3, 0.7, rank)[:, None]
        self.units = 10 ** self.rng.uniform(-1, 2, columns)

    def __call__(self, rows: int, gaps: float = 0) -> np.ndarray:
        table = self.draw(self.rng, (rows, len(self.units)))
        table += self.draw(self.rng, (rows, len(self.loadings))) @ self.loadings
        table *= self.units
        if gaps:
            table[self.rng.random(table.shape) < gaps] = np.nan
        return table


def plant(name: str) -> np.ndarray:
    table = np.loadtxt(DATA / "tennessee_eastman" / f"{name}.dat")
    return table.T if name == "d00" else table


def real_tables() -> dict[str, pd.DataFrame]:
    """With any label as the last column. Empty, with a message, where the files are absent."""
    if not DATA.is_dir():
        print("The real tables in ../shared/data are not on this machine; skipping them.")
        return {}
    gasoline = pd.read_csv(DATA / "gasoline.csv")
    return {
        "red wine": pd.read_csv(DATA / "winequality-red.csv", sep=";"),
        "SECOM": pd.read_csv(DATA / "uci-secom.csv.zip", index_col=0),
        "gasoline": gasoline[[*gasoline.columns[1:], "octane"]],
        "Treasury": pd.read_csv(DATA / "daily-treasury-rates.csv", index_col=0),
    }
