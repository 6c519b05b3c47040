"""One pass over whatever the user named: files, a query or a frame."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from rankfold.config.input import Format, InputSettings
from rankfold.core.model.cells import Matrix
from rankfold.core.model.inputs import names
from rankfold.errors import ConfigError, DataError
from rankfold.privacy import redact_url
from rankfold.tables.readers import arrays, arrow
from rankfold.tables.readers.pivot import Pivot, find_pivot, pivoted, readings_of
from rankfold.tables.readers.raw import Leftovers, Piece, RaggedLine, RawTable
from rankfold.tables.scratch import Scratch
from rankfold.tables.sources.files import File, unpacked
from rankfold.tables.sources.frames import Frame, NewRows
from rankfold.tables.sources.locations import Location, is_database, listing_of
from rankfold.tables.sources.remote import download
from rankfold.wording import listed

Origin = str | Frame | NewRows

_SPARSE = ("npz", "mtx", "svmlight")
_LABEL = "label"
_NUMBERED = re.compile(r"column_(\d+)")
_SVMLIGHT = re.compile(rb"(#.*\s+)*[-+]?[\d.]+( +qid:\d+)?( +\d+:[-+.\deE]+){2}")
"""A label and two pairs of index and value. These files mostly end in .txt, or in nothing."""
_PEEK_BYTES = 4096
"""Enough to get past the comments that head an svmlight file."""
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MOST_NAMED = 8
"""Files that a note names, before it counts the rest."""


class Reading:
    """`known` and `pivot` are those of the model, if the source is a batch for one."""

    def __init__(
        self,
        source: Origin,
        settings: InputSettings,
        known: Sequence[str] = (),
        pivot: Pivot | None = None,
        keep_ragged: bool = False,
    ) -> None:
        self._source, self._settings, self._known = source, settings, known
        self._leftovers = Leftovers(keep_ragged)
        self._notes: dict[str, None] = {}
        self.name = redact_url(source.url if isinstance(source, NewRows) else str(source))
        self.pivot = pivot
        self.labels: dict[str, str] = {}
        """The columns that the source declares to be no measurements, each with what it is."""
        is_files = isinstance(source, str) and not is_database(source)
        self.files = self._find_files(str(source)) if is_files else []
        self.is_sparse = bool(self.files) and self._format(self.files[0]) in _SPARSE

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found out about the source. Complete once it has been read to the end."""
        passed = self._leftovers.passed_over
        rest = [f"Lines were passed over in {len(passed):,} files in all."]
        return (*self._notes, *passed[:_MOST_NAMED], *rest * (len(passed) > _MOST_NAMED))

    @property
    def ragged(self) -> list[RaggedLine]:
        return self._leftovers.ragged

    def tables(self) -> Iterator[tuple[File, RawTable]]:
        stored = self._stored()
        file, first = next(stored)
        every = chain([(file, first)], stored)
        with file.blamed():
            rule = find_pivot(first.sample, self._settings, self.pivot)
        # A model that was trained on the long table itself gets it as it is.
        if rule and (self.pivot or rule.value not in self._known):
            every = chain([self._pivoted(every, rule)])
        for file, raw in every:
            self.labels |= raw.labels
            self._notes |= dict.fromkeys(raw.notes)
            yield file, raw

    def matrix(self) -> tuple[Matrix, list[str]]:
        """A sparse source as a CSR array, and the names of its columns."""
        import scipy.sparse

        if self._format(self.files[0]) == "svmlight":
            return self._svmlight()
        matrices: list[Matrix] = []
        for file in self.files:
            with file.blamed():
                matrices.append(
                    arrays.read_sparse(file, self._format(file), self._settings.transpose)
                )
                if matrices[-1].shape[1] != matrices[0].shape[1]:
                    raise DataError(f"It has another number of columns than {self.files[0].name}.")
        matrix = scipy.sparse.vstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]
        return matrix, names.numbered(matrix.shape[1])

    def _svmlight(self) -> tuple[Matrix, list[str]]:
        """A file ends at its last index in use, so each is widened to the others and the model."""
        import scipy.sparse

        parts = []
        for file in self.files:
            with file.blamed():
                parts.append(arrays.read_svmlight(file))
        trained = [int(found[1]) + 1 for found in map(_NUMBERED.fullmatch, self._known) if found]
        width = max(*trained, *(matrix.shape[1] for matrix, _ in parts), 1)
        for matrix, _ in parts:
            matrix.resize((matrix.shape[0], width))
        features = scipy.sparse.vstack([matrix for matrix, _ in parts], format="csr")
        first = 0 if "column_0" in self._known or (features.indices == 0).any() else 1
        labels = scipy.sparse.csr_array(np.concatenate([each for _, each in parts])[:, None])
        self.labels[_LABEL] = "the label"
        columns = [_LABEL, *(f"column_{index}" for index in range(first, width))]
        return scipy.sparse.hstack([labels, features[:, first:]], format="csr"), columns

    def _find_files(self, source: str) -> list[File]:
        listing = listing_of(source)
        files, others = [], list(listing.passed_over)
        for location in listing.tables:
            whole = File(location)
            if location.is_web:
                self._downloads = Scratch(self._settings.spool, "rankfold-download-")
                path = self._downloads.path / "content"
                with whole.blamed():
                    download(location.address, path)
                whole = File(location, download=path)
            tables, rest = unpacked(whole)
            files += tables
            others += rest
        if others:
            others.sort(key=lambda name: name.rpartition("/")[2].startswith((".", "_")))
            named = listed(others, _MOST_NAMED)
            self._notes[f"Passed over in {self.name}, as no table of its own: {named}."] = None
        return files

    def _format(self, file: File) -> Format:
        if self._settings.format or file.format != "text":
            return self._settings.format or file.format
        with file.blamed(), file.open() as stream:
            return "svmlight" if _SVMLIGHT.match(stream.read(_PEEK_BYTES)) else "text"

    def _stored(self) -> Iterator[tuple[File, RawTable]]:
        """Each file's table, with the same partition and index columns as the first."""
        source = self._source
        if isinstance(source, Frame):
            yield self._whole, arrow.read_frame(source.data, self._settings)
        elif not self.files:
            from rankfold.tables.readers.sql import read_sql

            yield self._whole, read_sql(source, self._settings)
        keys = [*dict.fromkeys(key for file in self.files for key in file.partitions)]
        first_index = None
        for file in self.files:
            with file.blamed():
                raw = read_file(file, self._settings, self._known, self._leftovers)
            added = {
                key: _partition_value(file.partitions.get(key))
                for key in keys
                if not names.matching(key, raw.sample.column_names)
            }
            labels = {**raw.labels, **dict.fromkeys(added, "from the names of the folders")}
            # pandas writes an index without a name only where rows were dropped or reordered.
            index = {
                name: pa.nulls(1, raw.sample[name].type)
                for name in raw.labels
                if names.is_unnamed(name)
            }
            first_index = index if first_index is None else first_index
            added |= {name: gap for name, gap in first_index.items() if name not in index}
            if dropped := [name for name in index if name not in first_index]:
                self._notes["An unnamed index that the first file lacks was left out."] = None
            yield file, _reshaped(replace(raw, labels=labels), added, dropped)

    def _pivoted(
        self, stored: Iterator[tuple[File, RawTable]], rule: Pivot
    ) -> tuple[File, RawTable]:
        readings: list[pa.Table] = []
        for file, raw in stored:
            self._notes |= dict.fromkeys(raw.notes)
            with file.blamed():
                readings += readings_of(raw, rule, sum(map(len, readings)))
        if others := sorted({*raw.sample.column_names} - {*rule.columns}):
            self._notes[f"Left out of the pivoted table: {', '.join(others)}."] = None
        with self._whole.blamed():
            wide, self.pivot = pivoted(readings, rule, self._settings)
        return self._whole, replace(wide, delimiter=raw.delimiter)

    @property
    def _whole(self) -> File:
        """Stands for the source in messages, where no single file does."""
        return File(Location(self.name, self.name))


def read_file(
    file: File, settings: InputSettings, known: Sequence[str], leftovers: Leftovers
) -> RawTable:
    """A reader whose library is slow to import is imported only when a file needs it."""
    kind = settings.format or file.format
    if kind == "text":
        from rankfold.tables.readers.text import read_text

        return read_text(file, settings, known, leftovers)
    if kind == "excel":
        from rankfold.tables.readers.excel import read_excel

        return read_excel(file, settings, known, leftovers)
    if kind in ("npy", "matlab"):
        return (arrays.read_npy if kind == "npy" else arrays.read_matlab)(file, settings)
    if kind in _SPARSE:
        raise DataError("It is sparse, and the files before it are not. Read them apart.")
    if settings.transpose:
        raise ConfigError(f"input.transpose does not apply to {kind}, whose columns are named.")
    if kind == "parquet":
        from rankfold.tables.readers.parquet import read_parquet

        return read_parquet(file, settings)
    if kind == "jsonl":
        from rankfold.tables.readers.jsonl import read_jsonl

        return read_jsonl(file, settings)
    if kind in ("arrow", "delta"):
        return (arrow.read_arrow if kind == "arrow" else arrow.read_delta)(file, settings)
    from rankfold.tables.readers.packages import read_package

    return read_package(file, kind, settings)


def _partition_value(text: str | None) -> pa.Array:
    return pa.array([None if text == _HIVE_NULL else text], pa.string()).dictionary_encode()


def _reshaped(raw: RawTable, added: Mapping[str, pa.Array], dropped: Sequence[str]) -> RawTable:
    if not added and not dropped:
        return raw
    change = _Reshaping(added, dropped)
    return replace(
        raw,
        sample=change.apply(raw.sample),
        pieces=lambda *hints: (partial(change.read, piece) for piece in raw.pieces(*hints)),
    )


@dataclass(frozen=True)
class _Reshaping:
    added: Mapping[str, pa.Array]
    """Each column's one value."""
    dropped: Sequence[str]

    def read(self, piece: Piece, needed: Collection[str]) -> Iterator[pa.Table]:
        return map(self.apply, piece(needed))

    def apply(self, table: pa.Table) -> pa.Table:
        for name, value in self.added.items():
            table = table.append_column(name, value.take(np.zeros(table.num_rows, np.int8)))
        return table.drop_columns([name for name in self.dropped if name in table.column_names])
