"""From a source to a dataset: plan from the first rows, scan, and settle each column's role."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa

from rankfold.config.input import CELL_BYTES, InputSettings
from rankfold.core.model.inputs import InputSchema, lists, names, roles
from rankfold.core.model.inputs.numerals import Notation, NumberReader, missing_codes
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.schema import width_mismatch, with_entries
from rankfold.engines import Cluster, Threads
from rankfold.errors import ConfigError, DataError
from rankfold.tables.blocks import Converter, as_series
from rankfold.tables.dataset import Dataset
from rankfold.tables.inference.overrides import Overrides, is_carried
from rankfold.tables.layout import Layout
from rankfold.tables.parts import InPlace
from rankfold.tables.readers.raw import RawTable
from rankfold.tables.readers.reading import Origin, Reading
from rankfold.tables.scanning import Plan, Scan, scan_in_place, scan_once
from rankfold.tables.settling import Scanned, settle
from rankfold.tables.sources.files import File

_SPARSE_COST = 8
"""A stored cell of a sparse matrix costs about this many dense ones to score."""


def open_table(
    source: Origin,
    settings: InputSettings | None = None,
    engine: Threads | Cluster | None = None,
    layout: Layout | None = None,
    keep_ragged: bool = False,
    reserved: Mapping[str, str] | None = None,
) -> Dataset:
    """Read `source` once: for training, or as a batch for the model that has `layout`.

    `reserved` gives the column that each of `target`, `groups` and `time` names, if any. Those are
    carried, and are never features.
    """
    settings, engine = settings or InputSettings(), engine or Threads()
    inputs = layout.inputs if layout else InputSchema(())
    words = tuple(dict.fromkeys((*inputs.missing_words, *settings.missing_values)))
    settings = settings.model_copy(update={"missing_values": words})
    inputs = replace(inputs, missing_codes=missing_codes(words), missing_words=words)
    known = tuple(dict.fromkeys(inputs.sources))
    reading = Reading(source, settings, known, layout.pivot if layout else None, keep_ragged)
    opening = _Opening(reading, settings, layout, reserved or {}, inputs)
    if reading.is_sparse:
        return settle(opening.sparse(), engine if isinstance(engine, Threads) else Threads())
    return settle(opening.dense(engine), engine)


@dataclass
class _Opening:
    reading: Reading = field(repr=False)
    settings: InputSettings
    layout: Layout | None
    reserved: Mapping[str, str]
    inputs: InputSchema
    """As far as it is known: in training, its list columns and notation are found on the way."""
    columns: list[str] = field(init=False)
    """Those of the first file, spelled as the model spells them."""
    overrides: Overrides = field(init=False)
    notation: Notation | None = None
    single_precision: set[str] = field(default_factory=set)
    _latest: tuple[RawTable, Converter] | None = None

    def dense(self, engine: Threads | Cluster) -> Scanned:
        tables = self.reading.tables()
        opened = [next(tables)]
        file, first = opened[0]
        self._take_columns(first.sample.column_names)
        with file.blamed():
            plan = self._plan(first)
        types = zip(self.columns, first.sample.schema.types, strict=True)
        self.single_precision = {name for name, kind in types if _is_single_precision(kind)}
        cells = 0
        while (rows := opened[-1][1].rows_in_place) is not None:
            cells += rows * len(plan.numbers)
            if not (following := next(tables, None)):
                if isinstance(engine, Cluster) or CELL_BYTES * cells > self.settings.memory_bytes:
                    pieces = [*self._pieces(opened, plan)]
                    return self._scanned(scan_in_place(pieces, plan, engine), plan)
                break
            opened.append(following)
        expected = first.expected_pieces * max(1, len(self.reading.files))
        every = self._pieces(chain(opened, tables), plan)
        return self._scanned(scan_once(every, expected, plan, self.settings, engine), plan)

    def sparse(self) -> Scanned:
        from rankfold.tables.sparse import scan_matrix

        matrix, found = self.reading.matrix()
        self._take_columns(found)
        name, overrides = self.reading.name, self.overrides
        if self.layout and not all(map(names.is_unnamed, self.layout.features)):
            raise DataError(f"The model's columns have names, and those of {name} have none.")
        if self.layout:
            trained, here = (
                sum(map(names.is_unnamed, each)) for each in (self.inputs.known, found)
            )
            if here != trained:
                raise DataError(
                    f"{width_mismatch(name, here, trained)} "
                    "If its columns are samples, set input.transpose."
                )
        if overrides.withheld:
            raise ConfigError(f"{name} is a sparse matrix, so it needs every column of the model.")
        if overrides.categories:
            raise ConfigError(f"{name} is a sparse matrix, whose columns cannot be categories.")
        held = tuple(name for name, why in overrides.fixed.items() if is_carried(name, why))
        plan = Plan(tuple(name for name in self.columns if not overrides.reason(name)), held)
        cells = self.settings.chunk_cells // _SPARSE_COST
        scan, resident = scan_matrix(matrix, self.columns, plan, self.inputs, cells)
        return replace(self._scanned(scan, plan), resident=resident)

    def _take_columns(self, found: Sequence[str]) -> None:
        self.columns = names.respell(found, self.inputs.known)
        if self.layout:
            self.overrides = Overrides.for_batch(self.columns, self.settings, self.layout)
        else:
            declared = self.reading.labels.keys() & set(found)
            self.overrides = Overrides.for_training(found, self.settings, declared, self.reserved)

    def _plan(self, table: RawTable) -> Plan:
        overrides = self.overrides
        used = [name for name in self.columns if overrides.fixed.get(name) is not Reason.EXCLUDED]
        if self.layout:
            held = [name for name in used if name in overrides.fixed]
            return Plan((*self.layout.features, *held), (*held, *sorted(overrides.categories)))
        self.inputs = replace(self.inputs, lengths=self._lengths(table.sample))
        numbers = {*used}
        doubtful = single = [name for name in used if name not in self.inputs.lengths]
        if table.sample.num_rows:
            sample = self._converter(table).convert(table.sample, single, single)
            doubtful = []
            found = sample.traits(single, single)
            reasons = overrides.reasons(self.columns, found)
            for name, traits in found.items():
                if (reason := reasons[name]) is Reason.NOT_INCLUDED:
                    numbers.remove(name)
                elif reason or not roles.is_settled(traits):
                    doubtful.append(name)
        ordered = (name for name in used if name in numbers)
        return Plan(with_entries(ordered, self.inputs.lengths), tuple(doubtful))

    def _lengths(self, sample: pa.Table) -> dict[str, int]:
        """Of the list columns that will be features."""
        nested = [each.name for each in sample.schema if pa.types.is_nested(each.type)]
        columns = {name: as_series(sample[name]) for name in nested}
        lengths = {
            name: lists.usual_length(column)
            for name, column in columns.items()
            if lists.holds_lists(column) and not self.overrides.reason(name)
        }
        return {name: length for name, length in lengths.items() if length}

    def _converter(self, table: RawTable) -> Converter:
        if self._latest and self._latest[0] is table:  # The first serves the plan and the scan.
            return self._latest[1]
        found = table.sample.column_names
        ours = names.respell(found, self.columns)
        if differing := set(ours).symmetric_difference(self.columns):
            raise DataError(
                f"Its columns differ from those of {self.reading.files[0].name}, for example in "
                f"{min(differing)!r}. Name the files that belong together with a pattern."
            )
        overrides, gaps = self.overrides, self.settings.missing_values
        reader = NumberReader(gaps, self.inputs.notation, self.settings.decimal, table.delimiter)
        labels = {*overrides.fixed, *overrides.categories} - {overrides.target}
        pairs = zip(ours, found, strict=True)
        spelling = {name: own for name, own in pairs if name not in overrides.withheld}
        converter = Converter(spelling, self.inputs, reader, labels).after(table.sample)
        self.notation = converter.reader.found or self.notation
        self._latest = table, converter
        return converter

    def _pieces(self, tables: Iterable[tuple[File, RawTable]], plan: Plan) -> Iterator[InPlace]:
        plain = set(plan.numbers) - set(plan.held)
        for file, table in tables:
            with file.blamed():
                converter = self._converter(table)
                notation = converter.reader.found or self.inputs.notation
                alike = (plain & converter.spelling.keys()) - notation.exceptions.keys()
                own = [converter.spelling[name] for name in alike]
                for piece in table.pieces(own, notation.usual or "."):
                    yield InPlace(file, piece, converter)

    def _scanned(self, scan: Scan, plan: Plan) -> Scanned:
        inputs = replace(self.inputs, notation=self.notation or self.inputs.notation)
        return Scanned(
            self.reading,
            self.settings,
            self.layout,
            self.columns,
            self.overrides,
            inputs,
            plan,
            scan,
            single_precision=self.single_precision,
        )


def _is_single_precision(kind: pa.DataType) -> bool:
    return getattr(kind, "value_type", kind) in (pa.float16(), pa.float32())
