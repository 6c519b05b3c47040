"""What identifies a table's rows, found during a pass that was being made anyway."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from rankfold.core.model.cells import Array
from rankfold.core.stats.chunks import Chunk, Merge
from rankfold.engines import PartitionedTable
from rankfold.tables.blocks import Block, as_series
from rankfold.tables.row_sketch import MODULUS, RowSketch, checksum_of, mixed, row_hashes


@dataclass(frozen=True)
class Digest:
    sketch: RowSketch
    in_order: int
    """A checksum that, unlike the sketch's, depends on where each row stands."""

    @classmethod
    def of(cls, weights: Array, chunk: Chunk) -> "Digest":
        hashes = row_hashes(chunk.values, weights)
        return cls(RowSketch.of(hashes), _placed(hashes, chunk.start))

    def merge(self, later: "Digest") -> "Digest":
        return Digest(self.sketch.merge(later.sketch), (self.in_order + later.in_order) % MODULUS)


@dataclass(frozen=True, kw_only=True)
class DigestingTable(PartitionedTable):
    """Its first pass also fills `found`, which spares reading a large file once more."""

    weights: Array
    found: list[Digest] = field(default_factory=list)

    def map_merge[Merged](
        self, summarise: Callable[[Chunk], Merged], merge: Merge[Merged], label: str
    ) -> Merged:
        if self.found:
            return super().map_merge(summarise, merge, label)
        both = partial(_with_digest, self.weights, summarise), partial(_merge_both, merge)
        digest, merged = super().map_merge(*both, label)
        self.found.append(digest)
        return merged


def cells_checksum(types: Mapping[str, pa.DataType], start: int, block: Block) -> int:
    """Of these carried columns, in their order. Those of several blocks add up."""
    hashes = np.zeros(block.rows, np.uint64)
    for name, kind in types.items():
        cells = as_series(block.cells[name].cast(kind)).astype("str")
        hashes = mixed(hashes + pd.util.hash_array(cells.to_numpy(object)))
    return _placed(hashes, start)


def _placed(hashes: Array, start: int) -> int:
    return checksum_of(mixed(hashes + np.arange(start, start + len(hashes), dtype=np.uint64)))


def _with_digest[Merged](
    weights: Array, summarise: Callable[[Chunk], Merged], chunk: Chunk
) -> tuple[Digest, Merged]:
    return Digest.of(weights, chunk), summarise(chunk)


def _merge_both[Merged](
    merge: Merge[Merged], first: tuple[Digest, Merged], later: tuple[Digest, Merged]
) -> tuple[Digest, Merged]:
    return first[0].merge(later[0]), merge(first[1], later[1])
