"""Hashes of the rows that a version was fitted on, so that an update counts none twice."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from rankfold.core.model.cells import Array
from rankfold.registry.runs import Run
from rankfold.registry.versions import Version, download_files, file_names
from rankfold.tables.row_sketch import MODULUS, RowSketch, checksum_of

_FOLDER, _FILE = "fit", "rows.npz"
_NEGLIGIBLE_SHARE = 0.01
"""Exports often share their edge rows. So few counted twice move no component that is in use."""


@dataclass(frozen=True)
class Overlap:
    rows: Array
    """The positions of the rows that are known to be held."""
    unknown_share: float = 0.0
    """About this share of the others is held too, but there is no telling which."""


@dataclass(frozen=True)
class HeldRows:
    sketch: RowSketch
    tables: Array
    """The row count and the checksum of each table that was added, the oldest first."""

    @classmethod
    def of(cls, sketch: RowSketch, earlier: "HeldRows | None" = None) -> Self:
        table = np.array([[sketch.rows, sketch.checksum]], np.uint64)
        if not earlier:
            return cls(sketch, table)
        return cls(earlier.sketch.merge(sketch), np.vstack([earlier.tables, table]))

    def overlap(self, hashes: Array) -> Overlap:
        """`hashes` has one for each row of a new table, in order."""
        is_held = self._at_either_end(hashes)
        rest = np.flatnonzero(~is_held)
        share = RowSketch.of(hashes[rest]).share_in(self.sketch) if len(rest) else 0.0
        if share and self.sketch.is_complete:
            return Overlap(np.flatnonzero(self._matched(hashes) | is_held))
        return Overlap(np.flatnonzero(is_held), share if share > _NEGLIGIBLE_SHARE else 0.0)

    def _at_either_end(self, hashes: Array) -> Array:
        """A cumulative export begins or ends with the latest tables, which their sum proves."""
        is_held = np.zeros(len(hashes), bool)
        if [len(hashes), checksum_of(hashes)] in self.tables.tolist():
            return ~is_held
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
        for rows, checksum in np.cumsum(self.tables[::-1], axis=0).tolist():
            if rows > len(hashes):
                break
            if int(sums[rows]) == checksum:
                is_held[:rows] = True
            elif (int(sums[-1]) - int(sums[-rows - 1])) % MODULUS == checksum:
                is_held[-rows:] = True
        return is_held

    def _matched(self, hashes: Array) -> Array:
        """A row that is held twice and comes three times is new once."""
        known, counts = self.sketch.hashes, self.sketch.counts
        order = np.argsort(hashes, kind="stable")
        ordered = hashes[order]
        places = np.searchsorted(known, ordered).clip(max=len(known) - 1)
        repeats = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        matched = np.empty(len(hashes), bool)
        matched[order] = (known[places] == ordered) & (repeats < counts[places])
        return matched


def save(run: Run, held: HeldRows) -> None:
    with run.artifacts(_FOLDER) as folder:
        np.savez(folder / _FILE, allow_pickle=False, tables=held.tables, **held.sketch.to_arrays())


def load(version: Version) -> HeldRows | None:
    """None for a version of the first release."""
    if _FILE not in file_names(version, _FOLDER):
        return None
    with (
        TemporaryDirectory() as folder,
        np.load(download_files(version, f"{_FOLDER}/{_FILE}", Path(folder))) as arrays,
    ):
        return HeldRows(RowSketch.from_arrays(arrays), arrays["tables"])
