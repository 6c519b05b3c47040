"""From a scanned table to a dataset: each column's role, its type, and the levels of categories."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.cells import Matrix
from rankfold.core.model.inputs import InputSchema, names
from rankfold.core.model.inputs.categories import LabelCounts
from rankfold.core.model.inputs.roles import Reason
from rankfold.core.model.inputs.schema import (
    label_limit,
    reasons_after,
    width_mismatch,
    with_entries,
)
from rankfold.core.model.inputs.traits import EXACT, Storage, Traits
from rankfold.engines import Cluster, Threads
from rankfold.errors import DataError
from rankfold.tables.blocks import Block, as_series, is_text, storage_of
from rankfold.tables.dataset import Dataset
from rankfold.tables.inference import advice
from rankfold.tables.inference.overrides import Overrides, is_carried
from rankfold.tables.layout import Layout
from rankfold.tables.parts import Encoded, InMemory, Part
from rankfold.tables.readers.reading import Reading
from rankfold.tables.scanning import Plan, Scan


@dataclass(frozen=True)
class Scanned:
    reading: Reading = field(repr=False)
    settings: InputSettings
    layout: Layout | None
    """The model's, if the table is a batch."""
    columns: Sequence[str]
    overrides: Overrides
    inputs: InputSchema
    """In training it still lacks its columns and levels."""
    plan: Plan
    scan: Scan
    resident: Matrix | None = None
    single_precision: Collection[str] = ()
    """The columns that the source holds as 32-bit floats, or as lists of them."""


def settle(table: Scanned, engine: Threads | Cluster) -> Dataset:
    census, name = table.scan.census, table.reading.name
    if census is None:
        raise DataError(f"{name} has no rows of data.")
    traits = census.traits
    every = table.overrides.reasons(table.columns, traits)
    reasons = {each: why for each, why in every.items() if why}
    position = {each: index for index, each in enumerate(table.plan.numbers)}
    comma = ["Numbers were read with a decimal comma."] * (table.inputs.notation.usual == ",")
    dataset = Dataset(
        name=name,
        columns=tuple(table.columns),
        layout=Layout(table.inputs),
        reasons=reasons,
        notes=(*table.reading.notes, *comma),
        profile=census.profile,
        types={},
        output_types={},
        absent=frozenset(),
        parts=table.scan.parts,
        resident=table.resident,
        engine=engine,
        memory=table.settings.memory_bytes // 2,
        protected=tuple(Path(file.location.address) for file in table.reading.files),
        spool=table.scan.spool,
        ragged=tuple(table.reading.ragged),
    )
    if table.layout:
        dataset = _as_batch(dataset, table.layout, table, traits)
        return _with_values(_with_types(dataset, census.types, traits), table, position)
    counts = _label_counts(dataset, table.overrides)
    dataset = _with_types(_as_training(dataset, table, counts), census.types, traits)
    layout = replace(dataset.layout, types=_stored_types(dataset, traits))
    dataset = _with_values(replace(dataset, layout=layout), table, position)
    if target := table.overrides.target:
        layout = replace(dataset.layout, target=target, classes=dataset.classes(target))
        return replace(dataset, layout=layout)
    dataset = replace(dataset, likely_labels=advice.likely_labels(dataset, counts))
    return replace(dataset, advice=tuple(advice.advice_on(dataset)))


def _label_counts(dataset: Dataset, overrides: Overrides) -> dict[str, LabelCounts]:
    """Of all the rows where the levels are wanted. For a column's wording, the first will do."""
    limits = {
        name: label_limit(name in overrides.categories)
        for name, why in dataset.reasons.items()
        if why.may_be_category
    }
    wanted = {name: limit for name, limit in limits.items() if overrides.encodes(name)}
    others = {name: limit for name, limit in limits.items() if name not in wanted}
    counts: dict[str, LabelCounts] = {}
    gaps = dataset.inputs.gaps
    if others:
        counts |= _counted(others, gaps, 0, next(dataset.parts[0].read((), [*others])))
    if wanted:
        count = partial(_counted, wanted, gaps)
        counts |= dataset.map_merge(count, _merge_counts, "Counting levels", cells=[*wanted])
    return counts


def _counted(
    limits: Mapping[str, float], gaps: Sequence[str], _: int, block: Block
) -> dict[str, LabelCounts]:
    return {
        name: LabelCounts.of(as_series(block.cells[name]), gaps, limits[name]) for name in limits
    }


def _merge_counts(
    first: dict[str, LabelCounts], later: dict[str, LabelCounts]
) -> dict[str, LabelCounts]:
    return {name: own.merge(later[name]) for name, own in first.items()}


def _as_training(dataset: Dataset, table: Scanned, counts: Mapping[str, LabelCounts]) -> Dataset:
    overrides = table.overrides
    guessed = {name: each for name, each in counts.items() if name not in overrides.categories}
    reasons = reasons_after(dataset.reasons, guessed)
    levels = {
        name: counts[name].levels
        for name, why in reasons.items()
        if why is Reason.CATEGORY and overrides.encodes(name)
    }
    reasons = {name: why for name, why in reasons.items() if name not in levels}
    used = [name for name in table.columns if name not in reasons]
    features = with_entries(used, table.inputs.lengths)
    is_chosen = bool(table.settings.include or overrides.numbers)
    advice.require_understood(dataset.name, features, reasons, is_chosen)
    layout = Layout(
        replace(table.inputs, columns=features, levels=levels, ignored=reasons),
        carried=tuple(name for name, why in reasons.items() if is_carried(name, why)),
        excluded=tuple(
            n for n, why in reasons.items() if why in (Reason.EXCLUDED, Reason.NOT_INCLUDED)
        ),
        vouched=tuple(name for name in used if name in overrides.numbers),
        pivot=table.reading.pivot,
    )
    return replace(dataset, layout=layout, reasons=reasons)


def _as_batch(
    dataset: Dataset, layout: Layout, table: Scanned, traits: Mapping[str, Traits]
) -> Dataset:
    inputs = table.inputs
    reasons = {name: why for name, why in dataset.reasons.items() if why is not Reason.CATEGORY}
    unnamed = [
        name for name, why in reasons.items() if why is Reason.NEW and names.is_unnamed(name)
    ]
    if all(map(names.is_unnamed, layout.features)) and any(traits[n].numbers for n in unnamed):
        trained = len({*inputs.sources, *inputs.ignored})
        raise DataError(
            f"{width_mismatch(dataset.name, len(dataset.columns), trained)} "
            "If its columns are samples, set input.transpose."
        )
    present = set(dataset.columns)
    pairs = list(zip(inputs.columns, inputs.sources, strict=True))
    withheld = frozenset(name for name, source in pairs if source in table.overrides.withheld)
    absent = withheld.union(name for name, source in pairs if not {name, source} & present)
    layout = replace(layout, inputs=replace(inputs, notation=layout.inputs.notation))
    return replace(dataset, layout=layout, reasons=reasons, absent=absent, withheld=withheld)


def _with_types(
    dataset: Dataset, read_as: Mapping[str, pa.DataType], traits: Mapping[str, Traits]
) -> Dataset:
    trained = dataset.layout.types
    types = {
        name: _storable(read_as[name])
        for name, why in dataset.reasons.items()
        if is_carried(name, why)
    }
    output = {
        name: _output_type(kind, traits[name], trained.get(name)) for name, kind in types.items()
    }
    return replace(dataset, types=types, output_types=output)


def _storable(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_null(kind) or is_text(kind) else kind


def _stored_types(dataset: Dataset, traits: Mapping[str, Traits]) -> dict[str, Storage]:
    """An empty column has shown no type."""
    return {
        name: Storage.CATEGORY if traits[name].storage is Storage.CATEGORY else storage_of(kind)
        for name, kind in dataset.output_types.items()
        if traits[name].numbers + traits[name].words
    }


def _output_type(kind: pa.DataType, traits: Traits, trained: Storage | None) -> pa.DataType:
    """Text that is all plain numbers is written as numbers, unless training found otherwise."""
    if traits.storage not in (Storage.TEXT, Storage.INTEGER, Storage.FLOAT, Storage.NOTHING):
        return kind
    if trained is Storage.TEXT or (trained is Storage.CATEGORY and is_text(kind)):
        return pa.string()
    if traits.is_plain or not traits.numbers + traits.words:
        if trained is Storage.INTEGER and traits.whole and not pa.types.is_integer(kind):
            return pa.int64() if max(traits.high, -traits.low) < EXACT else pa.float64()
        if trained is Storage.FLOAT and storage_of(kind) is not Storage.FLOAT:
            return pa.float64()
    if is_text(kind) and traits.is_plain:
        return pa.float64() if traits.pointed else pa.int64()
    return kind


def _with_values(dataset: Dataset, table: Scanned, position: Mapping[str, int]) -> Dataset:
    """With its categories encoded, its profile cut to the features, and those gathered."""
    parts = table.scan.parts  # The dataset's own list. Entries are replaced, to free their memory.
    features, resident = dataset.features, dataset.resident
    in_memory = all(isinstance(part, InMemory) for part in parts)
    categories = [name for name in dataset.inputs.levels if name not in dataset.absent]
    if categories:
        parts[:] = [Encoded(part, dataset.inputs, frozenset(categories)) for part in parts]
    if resident is None and in_memory:
        resident = _gather(parts, features)
    profile = dataset.profile
    if categories:
        position = {**position, **{name: at for at, name in enumerate(categories, len(position))}}
        profile = profile.beside(dataset.profile_of(categories))
    profile = profile.select(np.array([position[name] for name in features]))
    single = sum(name in table.single_precision for name in dataset.inputs.sources)
    return replace(
        dataset, profile=profile, resident=resident, is_single_precision=2 * single > len(features)
    )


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
