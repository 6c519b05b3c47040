"""Tables whose truth is known."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import subspace_angles
from scipy.signal import lfilter

from rankfold.core.stats.chunks import Chunk
from rankfold.engines import PartitionedTable, Threads

DRAWS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 0.8, shape),
    "heavy": lambda rng, shape: rng.standard_t(3, shape),
    "in time order": lambda rng, shape: lfilter([0.6], [1, -0.8], rng.normal(size=shape), axis=0),
}


@dataclass
class Source:
    """Rows made of a few shared factors and some noise; each call gives new ones."""

    columns: int = 20
    rank: int = 3
    noise: float = 0.4
    kind: str = "gaussian"
    seed: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        strengths = np.linspace(1.3, 0.7, self.rank)[:, None]
        self.loadings = strengths * self.rng.normal(size=(self.rank, self.columns))

    def __call__(self, rows, gaps=0.0):
        draw = DRAWS[self.kind]
        table = draw(self.rng, (rows, self.rank)) @ self.loadings
        table += self.noise * draw(self.rng, table.shape)
        return hide(table, gaps, self.rng) if gaps else table

    @property
    def covariance(self):
        return self.loadings.T @ self.loadings + self.noise**2 * np.eye(self.columns)


def hide(table, share, rng):
    return np.where(rng.random(table.shape) < share, np.nan, table)


def in_chunks(values, rows, engine=None, **settings):
    chunks = [Chunk(start, values[start : start + rows]) for start in range(0, len(values), rows)]
    partitions = [partial(list, chunks[start : start + 3]) for start in range(0, len(chunks), 3)]
    return PartitionedTable(partitions, values.shape, engine or Threads(), **settings)


def angle(components, others):
    """The largest angle, in radians, between the spaces that two sets of rows span."""
    return subspace_angles(components.T, others.T).max()
