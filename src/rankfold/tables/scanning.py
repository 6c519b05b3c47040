"""The one pass that converts and profiles a table, and leaves it in parts."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import pyarrow as pa

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs.traits import Traits
from rankfold.engines import Cluster, Threads, in_order
from rankfold.tables.blocks import Block, decoded
from rankfold.tables.parts import InMemory, InPlace, Part
from rankfold.tables.profile import Profile
from rankfold.tables.scratch import Scratch

_LABEL = "Reading"
_BLOCKS_IN_FLIGHT = 4
"""Each holds its text and its numbers at once, so more would cost memory for little speed."""


@dataclass(frozen=True)
class Plan:
    """The columns to read."""

    numbers: tuple[str, ...]
    held: tuple[str, ...]
    """Those of `numbers` that may turn out to be carried, and so are also kept as cells."""


@dataclass(frozen=True)
class Census:
    """What the scan has found in some rows."""

    profile: Profile
    traits: Mapping[str, Traits]
    types: Mapping[str, pa.DataType]
    """Like `traits`, of the held columns."""

    @classmethod
    def of(cls, block: Block, plan: Plan) -> "Census":
        types = {name: decoded(block.cells[name].type) for name in plan.held}
        return cls(Profile.of(block, plan.numbers), block.traits(plan.numbers, plan.held), types)

    def merge(self, later: "Census") -> "Census":
        traits = {name: own.merge(later.traits[name]) for name, own in self.traits.items()}
        types = {name: _common_type(own, later.types[name]) for name, own in self.types.items()}
        return Census(self.profile.merge(later.profile), traits, types)


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    # Text is the one type that holds two others without loss.
    return other if pa.types.is_null(one) else pa.string()


@dataclass(frozen=True)
class Scan:
    census: Census | None = None
    """None if there are no rows."""
    parts: list[Part] = field(default_factory=list)
    spool: Scratch | None = None

    def merge(self, later: "Scan") -> "Scan":
        if self.census and later.census:
            return Scan(self.census.merge(later.census), self.parts + later.parts)
        return self if self.census else later


def scan_in_place(pieces: Sequence[InPlace], plan: Plan, engine: Threads | Cluster) -> Scan:
    """Each worker reads its own pieces, which stay where they are."""
    return engine.map_merge(partial(_scan_piece, plan), pieces, Scan.merge, _LABEL)


def _scan_piece(plan: Plan, piece: InPlace) -> Scan:
    each = (Census.of(block, plan) for block in piece.read(plan.numbers, plan.held))
    if (first := next(each, None)) is None:
        return Scan()
    census = reduce(Census.merge, each, first)
    return Scan(census, [replace(piece, rows=census.profile.rows)])


def scan_once(
    pieces: Iterable[InPlace],
    expected: int,
    plan: Plan,
    settings: InputSettings,
    engine: Threads | Cluster,
) -> Scan:
    """Read here, keeping the blocks in memory until they outgrow it and on disk from then on."""

    def convert(piece: InPlace) -> list[tuple[Block, Census]]:
        return [(block, Census.of(block, plan)) for block in piece.read(plan.numbers, plan.held)]

    positions = {name: position for position, name in enumerate(plan.numbers)}
    room = settings.memory_bytes if isinstance(engine, Threads) else 0
    threads = min(_BLOCKS_IN_FLIGHT, engine.workers if isinstance(engine, Threads) else 2)
    total, spool = None, None
    spooled: list[Part] = []
    waiting: deque[InMemory] = deque()
    for done, converted in enumerate(in_order(convert, pieces, threads, threads), 1):
        for block, census in converted:
            total = total.merge(census) if total else census
            waiting.append(InMemory(block, positions))
            room -= block.values.nbytes + sum(cells.nbytes for cells in block.cells.values())
        if done == 1 and sum(part.block.values.nbytes for part in waiting) * (expected - 2) > room:
            room = -1  # It is clearly too large, so memory need not fill up first.
        while room < 0 and waiting:
            spool = spool or Scratch(settings.spool, "rankfold-spool-")
            spooled.append(waiting.popleft().spill(spool.path / str(len(spooled))))
        if expected > 1 or done > 1:
            expected = max(expected, done + 1)
            engine.progress(_LABEL, done, expected)
    if expected > 1:
        engine.progress(_LABEL, expected, expected)
    return Scan(total, [*spooled, *waiting], spool)
