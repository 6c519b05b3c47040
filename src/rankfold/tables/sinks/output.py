"""Writing results. Workers write parts, which are joined in order and moved into place."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from rankfold.core.model.inputs import names
from rankfold.core.stats.chunks import Chunk, Merge
from rankfold.errors import RankfoldError
from rankfold.tables.blocks import Block, as_type
from rankfold.tables.dataset import Dataset
from rankfold.tables.scratch import Scratch
from rankfold.tables.sinks.destinations import check_destination, extension_of
from rankfold.tables.sinks.writers import Writer, writer_for

Columns = Mapping[str, Any]
"""One NumPy or Arrow array for each name."""
_NAME_KEPT = 50
"""Characters of up to four bytes, in a folder's name of at most 255."""


class WriteError(RankfoldError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"Cannot write {path}: {cause}.")
        self.path, self.cause = path, cause


def write_scored[Merged](
    dataset: Dataset,
    path: Path | str,
    score: Callable[[Chunk], tuple[Columns, Merged]],
    merge: Merge[Merged],
) -> Merged:
    """Write the carried columns and those that `score` adds, and return its merged summaries."""
    return write_rows(dataset, Path(path), partial(_score_block, score), merge)


def _score_block[Merged](
    score: Callable[[Chunk], tuple[Columns, Merged]], start: int, block: Block
) -> tuple[Columns, Merged]:
    return score(Chunk(start, block.values))


def write_rows[Merged](
    dataset: Dataset,
    path: Path,
    add: Callable[[int, Block], tuple[Columns, Merged]],
    merge: Merge[Merged],
) -> Merged:
    """`path` is replaced by the whole result, or not at all."""
    check_destination(path, dataset.protected)
    writer = writer_for(extension_of(path), dataset.rows)
    target = path.resolve()
    with folder_beside(target) as folder, _write_errors(target):
        types = dataset.output_types if writer.is_typed else dataset.types
        written: _Written[Merged] = dataset.map_merge(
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
    with folder_beside(target) as folder, _write_errors(target):
        writer.write_part(table, folder / "0")
        _publish(writer, [folder / "0"], table.schema, target, folder)


@dataclass(frozen=True)
class _Written[Merged]:
    starts: list[int]
    schema: pa.Schema
    summary: Merged


def _merge_written[Merged](
    merge: Merge[Merged], first: _Written[Merged], later: _Written[Merged]
) -> _Written[Merged]:
    return _Written(first.starts + later.starts, first.schema, merge(first.summary, later.summary))


def _write_block[Merged](
    add: Callable[[int, Block], tuple[Columns, Merged]],
    types: Mapping[str, pa.DataType],
    writer: Writer,
    folder: Path,
    start: int,
    block: Block,
) -> _Written[Merged]:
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
def folder_beside(target: Path) -> Iterator[Path]:
    """On the same file system, since only there is a rename atomic."""
    with _write_errors(target):
        scratch = Scratch(target.parent, f".{target.name[:_NAME_KEPT]}.rankfold-")
    try:
        yield scratch.path
    finally:
        scratch.remove()


@contextmanager
def _write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(target, os.strerror(error.errno) if error.errno else str(error)) from None


def _publish(
    writer: Writer, parts: Sequence[Path], schema: pa.Schema, target: Path, folder: Path
) -> None:
    whole = folder / "whole"
    writer.join(parts, schema, whole)
    with whole.open("r+b") as stream:
        os.fsync(stream.fileno())
    move_into_place(whole, target)


def move_into_place(file: Path, target: Path) -> None:
    with _write_errors(target):
        if target.exists():
            shutil.copymode(target, file)
        file.replace(target)
