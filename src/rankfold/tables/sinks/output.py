"""Writing results. Workers write parts, which are joined in order and moved into place."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic
from uuid import uuid4

import pyarrow as pa

from rankfold.core.stats.chunks import Chunk, Merge, Summary
from rankfold.errors import RankfoldError
from rankfold.tables import names
from rankfold.tables.blocks import Block, as_type
from rankfold.tables.dataset import Dataset
from rankfold.tables.scratch import Scratch
from rankfold.tables.sinks.destinations import check_destination, extension_of
from rankfold.tables.sinks.writers import Writer, writer_for

Columns = Mapping[str, Any]
"""One NumPy or Arrow array for each name."""


def write_scored(
    dataset: Dataset,
    path: Path | str,
    score: Callable[[Chunk], tuple[Columns, Summary]],
    merge: Merge[Summary],
) -> Summary:
    """Write the carried columns and those that `score` adds, and return its merged summaries."""
    return write_rows(dataset, Path(path), partial(_score_block, score), merge)


def _score_block(
    score: Callable[[Chunk], tuple[Columns, Summary]], start: int, block: Block
) -> tuple[Columns, Summary]:
    return score(Chunk(start, block.values))


def write_rows(
    dataset: Dataset,
    path: Path,
    add: Callable[[int, Block], tuple[Columns, Summary]],
    merge: Merge[Summary],
) -> Summary:
    """`path` is replaced by the whole result, or not at all."""
    check_destination(path, dataset.protected)
    writer = writer_for(extension_of(path), dataset.rows)
    target = path.resolve()
    with _folder_beside(target) as folder:
        types = dataset.output_types if writer.is_typed else dataset.types
        written: _Written[Summary] = dataset.map_merge(
            partial(_write_block, add, types, writer, folder),
            partial(_merge_written, merge),
            "Writing",
            dataset.features,
            dataset.carried,
        )
        _publish(
            writer,
            [folder / str(start) for start in written.starts],
            written.schema,
            target,
            folder,
        )
    return written.summary


def write_table(columns: Columns, path: Path) -> None:
    """Write a table that is in memory, as safely as a scored one."""
    table, target = pa.table(dict(columns)), path.resolve()
    writer = writer_for(extension_of(path), table.num_rows)
    with _folder_beside(target) as folder:
        writer.write_part(table, folder / "0")
        _publish(writer, [folder / "0"], table.schema, target, folder)


@dataclass(frozen=True)
class _Written(Generic[Summary]):
    starts: list[int]
    schema: pa.Schema
    summary: Summary


def _merge_written(
    merge: Merge[Summary], first: _Written[Summary], later: _Written[Summary]
) -> _Written[Summary]:
    return _Written(first.starts + later.starts, first.schema, merge(first.summary, later.summary))


def _write_block(
    add: Callable[[int, Block], tuple[Columns, Summary]],
    types: Mapping[str, pa.DataType],
    writer: Writer,
    folder: Path,
    start: int,
    block: Block,
) -> _Written[Summary]:
    added, summary = add(start, block)
    carried = [as_type(block.cells[name], kind) for name, kind in types.items()]
    table = pa.table([*carried, *added.values()], names=[*unlike(types, added), *added])
    # A part is named by its first row and appears whole, so writing it twice does no harm.
    unfinished = folder / uuid4().hex
    writer.write_part(table, unfinished)
    unfinished.replace(folder / str(start))
    return _Written([start], table.schema, summary)


def unlike(columns: Iterable[str], taken: Iterable[str]) -> list[str]:
    """`columns`, with `_input` added to those that would be mistaken for one of `taken`."""
    columns = list(columns)
    reserved = {*map(names.key, taken)}
    in_use = reserved.union(map(names.key, columns))
    for position, name in enumerate(columns):
        if names.key(name) in reserved:
            while names.key(name) in in_use:
                name += "_input"
            in_use.add(names.key(name))
            columns[position] = name
    return columns


@contextmanager
def _folder_beside(target: Path) -> Iterator[Path]:
    """On the same file system, since only there is a rename atomic."""
    try:
        scratch = Scratch(target.parent, f".{target.name[:100]}.rankfold-")
        try:
            yield scratch.path
        finally:
            scratch.remove()
    except OSError as error:
        raise RankfoldError(f"Cannot write {target}: {error.strerror or error}.") from None


def _publish(
    writer: Writer, parts: Sequence[Path], schema: pa.Schema, target: Path, folder: Path
) -> None:
    whole = folder / "whole"
    writer.join(parts, schema, whole)
    with whole.open("r+b") as stream:
        os.fsync(stream.fileno())
    if target.exists():
        shutil.copymode(target, whole)
    whole.replace(target)
