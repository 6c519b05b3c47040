"""Hashes of rows, and a bounded sample of them that tells whether two tables share rows.

The sample holds the smallest hashes (a bottom-k sketch; Cohen and Kaplan, 2007). The same row has
the same hash in every table, so two samples agree on which rows they hold, up to the lower limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from rankfold.core.model.cells import CACHE_CELLS, Array, Matrix, is_sparse, row_blocks

SIZE = 2**15
"""Hashes kept, in half a megabyte. Of a history of ten million rows, that is one in 300."""
_LEAST_EVIDENCE = 5
"""With fewer sampled rows than this beyond chance, a share says nothing."""
MODULUS = 2**64
"""Hashes have 64 bits."""
_DEVIATIONS = 3
"""Of the count of equal rows that chance gives, which seldom goes further."""


def column_weights(names: Sequence[str]) -> Array:
    """A weight follows from its column's name, so the columns' order does not matter."""
    return np.array([xxhash.xxh3_64_intdigest(name.encode()) | 1 for name in names], np.uint64)


def row_hashes(values: Matrix, weights: Array) -> Array:
    """A weighted sum of each row's bits. A zero adds nothing, so sparse and dense rows agree."""
    if is_sparse(values):
        sums = np.cumsum(np.r_[np.uint64(0), _bits(values.data) * weights[values.indices]])
        return mixed(np.diff(sums[values.indptr]))
    blocks = row_blocks(values, CACHE_CELLS)
    return mixed(np.concatenate([np.einsum("ij,j", _bits(values[at]), weights) for at in blocks]))


def _bits(values: Array) -> Array:
    """In single precision, which is as much of a number as every file format keeps."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    single += 0  # -0.0 becomes 0.0.
    single[np.isnan(single)] = np.nan  # A NaN's other bits depend on where it came from.
    return single.view(np.uint32).astype(np.uint64)


def mixed(hashes: Array) -> Array:
    """SplitMix64's last step, after which similar rows have unrelated hashes."""
    hashes = (hashes ^ hashes >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> 27) * np.uint64(0x94D049BB133111EB)
    return hashes ^ hashes >> 31


def checksum_of(hashes: Array) -> int:
    return int(hashes.sum(dtype=np.uint64))


@dataclass(frozen=True)
class RowSketch:
    hashes: Array
    """The smallest distinct ones, ascending."""
    counts: Array
    """How many rows have each."""
    rows: int
    checksum: int
    """The sum of every row's hash, modulo 2**64."""

    @classmethod
    def of(cls, hashes: Array) -> "RowSketch":
        found, counts = np.unique(hashes, return_counts=True)
        return cls(found[:SIZE].copy(), counts[:SIZE].copy(), len(hashes), checksum_of(hashes))

    @property
    def is_complete(self) -> bool:
        return bool(self.counts.sum() == self.rows)

    def merge(self, other: "RowSketch") -> "RowSketch":
        found, places = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64)
        checksum = (self.checksum + other.checksum) % MODULUS
        return RowSketch(found[:SIZE], counts[:SIZE], self.rows + other.rows, checksum)

    def share_in(self, seen: "RowSketch") -> float:
        """The share of these rows that are rows of `seen`, beyond what chance would give.

        In a table of flags or counts, new rows equal old ones by chance. They do so as often as
        the old rows equal one another (Good, 1953).
        """
        if (self.rows, self.checksum) == (seen.rows, seen.checksum):
            return 1.0
        limit = min(
            each.hashes[-1] if not each.is_complete else MODULUS - 1 for each in (self, seen)
        )
        sampled = self.counts * (self.hashes <= limit)
        chance = 1 - np.count_nonzero(seen.counts == 1) / seen.counts.sum()
        beyond = sampled[np.isin(self.hashes, seen.hashes)].sum() - chance * sampled.sum()
        noise = _DEVIATIONS * np.sqrt(sampled.sum() * chance * (1 - chance))
        if beyond <= noise or (chance and beyond < _LEAST_EVIDENCE):
            return 0.0
        return float(beyond / ((1 - chance) * sampled.sum()))

    def to_arrays(self) -> dict[str, Array]:
        totals = np.array([self.rows, self.checksum], np.uint64)
        return {"hashes": self.hashes, "counts": self.counts, "totals": totals}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "RowSketch":
        return cls(arrays["hashes"], arrays["counts"], *arrays["totals"].tolist())
