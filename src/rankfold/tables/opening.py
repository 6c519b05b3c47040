"""From a source to a dataset: find its files, plan from the first rows, scan, settle the roles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from rankfold.config.input import DecimalMark, InputSettings
from rankfold.core.model.cells import Matrix
from rankfold.engines import Cluster, Threads
from rankfold.errors import DataError
from rankfold.privacy import redact
from rankfold.tables import names, readers
from rankfold.tables.blocks import Converter
from rankfold.tables.dataset import Dataset
from rankfold.tables.inference import numerals, roles
from rankfold.tables.inference.numerals import MarkFinder
from rankfold.tables.inference.roles import Layout, Wishes
from rankfold.tables.inference.traits import Traits, traits_of
from rankfold.tables.parts import InMemory, InPlace, Part
from rankfold.tables.readers.source import Source
from rankfold.tables.scanning import Plan, Scan, scan_in_place, scan_once
from rankfold.tables.sources.files import File, files_at
from rankfold.tables.sources.locations import Location, is_database, locate


def open_table(
    source: str,
    settings: InputSettings | None = None,
    engine: Threads | Cluster | None = None,
    layout: Layout | None = None,
) -> Dataset:
    """Read `source` once: for training, or as a batch for the model that has `layout`."""
    settings, engine = settings or InputSettings(), engine or Threads()
    if layout:
        codes = (*layout.missing_values, *settings.missing_values)
        settings = settings.model_copy(update={"missing_values": tuple(dict.fromkeys(codes))})
    files = [file for location in locate(source) for file in files_at(location)]
    opening = _Opening(source, files, settings, layout)
    if files and (settings.format or files[0].format) in ("npz", "mtx"):
        return opening.sparse(engine if isinstance(engine, Threads) else Threads())
    return opening.dense(engine)


@dataclass
class _Opening:
    source: str = field(repr=False)
    files: Sequence[File]
    settings: InputSettings
    layout: Layout | None
    columns: list[str] = field(init=False)
    """Those of the first file, spelled as the model spells them."""
    wishes: Wishes = field(init=False)
    fixed: Mapping[str, str] = field(init=False)
    """The reasons that do not depend on what a column holds."""
    notes: dict[str, None] = field(default_factory=dict)
    decimal: DecimalMark | None = None

    @property
    def name(self) -> str:
        return redact(self.source)

    def dense(self, engine: Threads | Cluster) -> Dataset:
        sources = self._sources()
        opened = [next(sources)]
        file, first = opened[0]
        self._take_columns(first.sample.column_names)
        with file.blamed():
            plan = self._plan(first)
        cells = 0
        while (rows := opened[-1][1].rows_in_place) is not None:
            cells += rows * len(plan.numbers)
            if not (following := next(sources, None)):
                if isinstance(engine, Cluster) or 8 * cells > self.settings.memory_mb * 2**20:
                    scan = scan_in_place([*self._pieces(opened, plan)], plan, engine)
                    return self._dataset(scan, plan, engine)
                break
            opened.append(following)
        pieces = self._pieces(chain(opened, sources), plan)
        expected = first.expected_pieces * max(1, len(self.files))
        return self._dataset(scan_once(pieces, expected, plan, self.settings, engine), plan, engine)

    def sparse(self, engine: Threads) -> Dataset:
        from rankfold.tables.sparse import read_matrices, scan_matrix

        matrix = read_matrices(self.files, self.settings)
        self._take_columns(names.numbered(matrix.shape[1]))
        if self.layout and len(self.columns) != len(self.layout.columns):
            raise self._other_width(len(self.layout.columns))
        if self.layout and not all(map(names.is_unnamed, self.layout.features)):
            raise DataError(f"The model's columns have names, and those of {self.name} have none.")
        held = tuple(name for name, why in self.fixed.items() if roles.is_carried(name, why))
        plan = Plan(tuple(name for name in self.columns if not self._reason(name, None)), held)
        scan, resident = scan_matrix(matrix, self.columns, plan, self.settings)
        return self._dataset(scan, plan, engine, resident)

    def _sources(self) -> Iterator[tuple[File, Source]]:
        if is_database(self.source):
            from rankfold.tables.readers.sql import read_sql

            yield File(Location(self.source, self.name)), read_sql(self.source, self.settings)
        known = self.layout.features if self.layout else ()
        for file in self.files:
            with file.blamed():
                source = readers.read(file, self.settings, known)
            self.notes |= dict.fromkeys(source.notes)
            yield file, source

    def _take_columns(self, found: Sequence[str]) -> None:
        if self.layout:
            self.columns = names.respell(found, self.layout.columns)
            self.fixed = roles.batch_reasons(self.columns, self.layout, self.settings)
        else:
            self.columns = list(found)
            self.wishes = Wishes.of(self.settings, found)
            stated = self.wishes.kept | self.wishes.excluded
            self.fixed = {name: self._reason(name, None) or "" for name in found if name in stated}

    def _reason(self, name: str, traits: Traits | None) -> str | None:
        if self.layout:
            empty = traits and not traits.numbers + traits.words and names.is_unnamed(name)
            return roles.EMPTY if empty and name in self.fixed else self.fixed.get(name)
        return self.wishes.reason(name, traits, name == self.columns[0])

    def _plan(self, source: Source) -> Plan:
        used = [name for name in self.columns if self.fixed.get(name) != "excluded"]
        if self.layout:
            held = tuple(name for name in used if name in self.fixed)
            return Plan((*self.layout.features, *held), held)
        if not source.sample.num_rows:
            return Plan(tuple(used), tuple(used))
        sample = self._converter(source).convert(source.sample, used, used)
        numbers, doubtful = [], []
        for name, traits in traits_of(sample, used, used).items():
            reason = self._reason(name, traits)
            if reason != "not included":
                numbers.append(name)
                if reason or not roles.is_settled(traits):
                    doubtful.append(name)
        return Plan(tuple(numbers), tuple(doubtful))

    def _converter(self, source: Source) -> Converter:
        found = source.sample.column_names
        ours = names.respell(found, self.columns)
        if differing := set(ours).symmetric_difference(self.columns):
            raise DataError(
                f"Its columns differ from those of {self.files[0].name}, for example in "
                f"{min(differing)!r}. Name the files that belong together with a pattern."
            )
        trained = self.layout.decimal if self.layout else None
        finder = MarkFinder(self.settings.decimal, trained, source.delimiter)
        sample = source.sample.rename_columns(ours)
        marks = finder.find(sample.select([name for name in ours if name not in self.fixed]))
        self.decimal = numerals.common_mark(marks) or self.decimal
        if self.decimal == ",":
            self.notes["Numbers were read with a decimal comma."] = None
        marks = {**marks, **dict.fromkeys(self.fixed, ".")}
        spelling = dict(zip(ours, found, strict=True))
        return Converter(spelling, finder, marks, self.settings.missing_values)

    def _pieces(self, sources: Iterable[tuple[File, Source]], plan: Plan) -> Iterator[InPlace]:
        plain = set(plan.numbers) - set(plan.held)
        for file, source in sources:
            with file.blamed():
                converter = self._converter(source)
                marks = {
                    name: converter.marks.get(name) for name in plain & converter.spelling.keys()
                }
                mark = numerals.common_mark(marks) or "."
                alike = [converter.spelling[name] for name in marks if marks[name] in (mark, None)]
                for piece in source.pieces(alike, mark):
                    yield InPlace(file, piece, converter)

    def _dataset(
        self, scan: Scan, plan: Plan, engine: Threads | Cluster, resident: Matrix | None = None
    ) -> Dataset:
        if scan.survey is None:
            raise DataError(f"{self.name} has no rows of data.")
        traits = scan.survey.traits
        every = {name: self._reason(name, traits.get(name)) for name in self.columns}
        reasons = {name: why for name, why in every.items() if why}
        carried = [
            name for name in plan.held if roles.is_carried(name, reasons.get(name, "excluded"))
        ]
        layout = self.layout or self._layout(reasons, carried)
        if self.layout and all(map(names.is_unnamed, layout.features)):
            extra = set(carried).difference(layout.carried)
            if any(traits[name].numbers for name in extra if names.is_unnamed(name)):
                raise self._other_width(len(layout.columns))

        position = {name: index for index, name in enumerate(plan.numbers)}
        parts = scan.parts
        if resident is None and all(isinstance(part, InMemory) for part in parts):
            resident = _gather(parts, layout.features)
        fingerprint = xxhash.xxh3_128("\n".join(plan.numbers).encode() + scan.survey.digests)
        return Dataset(
            name=self.name,
            columns=tuple(self.columns),
            layout=layout,
            reasons=reasons,
            notes=tuple(self.notes),
            fingerprint=fingerprint.hexdigest(),
            profile=scan.survey.profile.select(
                np.array([position[each] for each in layout.features])
            ),
            types={name: _storable(traits[name].kind) for name in carried},
            output_types={name: _storable(traits[name].output_type) for name in carried},
            absent=frozenset(layout.features).difference(self.columns),
            parts=parts,
            resident=resident,
            engine=engine,
            memory=int(self.settings.memory_mb * 2**20) // 2,
            protected=tuple(Path(file.location.address) for file in self.files),
            spool=scan.spool,
        )

    def _layout(self, reasons: Mapping[str, str], carried: Sequence[str]) -> Layout:
        features = tuple(name for name in self.columns if name not in reasons)
        if not features:
            found = "; ".join(f"{name[:40]!r} is {why}" for name, why in [*reasons.items()][:5])
            raise DataError(
                f"{self.name} has no column of numbers to use: {found}. If it was misread, "
                "set input.delimiter, input.skip_rows or input.numeric."
            )
        excluded = [name for name, why in reasons.items() if why in ("excluded", "not included")]
        vouched = tuple(name for name in features if name in self.wishes.vouched)
        codes = self.settings.missing_values
        return Layout(features, tuple(carried), tuple(excluded), codes, self.decimal, vouched)

    def _other_width(self, trained: int) -> DataError:
        return DataError(
            f"{self.name} has {len(self.columns):,} columns, and the model was trained on "
            f"{trained:,}. Without names they cannot be matched. "
            "If its columns are samples, set input.transpose."
        )


def _storable(kind: pa.DataType) -> pa.DataType:
    """One type for the cells of every block, which separate dictionaries would not be."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_null(kind) or numerals.is_text(kind) else kind


def _gather(parts: list[Part], features: Sequence[str]) -> Matrix:
    """The features as one matrix. Each part becomes a view of it, so its own copy can go."""
    positions = {name: position for position, name in enumerate(features)}
    # Row order, so that memory is touched only as fast as the parts give theirs up.
    matrix = np.empty((sum(part.rows for part in parts), len(features)))
    start = 0
    for index, part in enumerate(parts):
        (block,) = part.read(features, ())
        view = matrix[start : start + block.rows]
        view[:] = block.values
        parts[index] = InMemory(replace(block, values=view), positions)
        start += block.rows
    return matrix
