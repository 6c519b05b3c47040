"""The one pass that converts, profiles and fingerprints a table, and leaves it in parts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TypeVar

import pyarrow as pa
import xxhash

from rankfold.config.input import InputSettings
from rankfold.engines import Cluster, Threads
from rankfold.tables.blocks import Block
from rankfold.tables.inference.traits import Traits, traits_of
from rankfold.tables.parts import InMemory, InPlace, Part
from rankfold.tables.profile import Profile
from rankfold.tables.scratch import Scratch

Item = TypeVar("Item")
Result = TypeVar("Result")
_LABEL = "Reading"
_BLOCKS_IN_FLIGHT = 4


@dataclass(frozen=True)
class Plan:
    """The columns to read."""

    numbers: tuple[str, ...]
    held: tuple[str, ...]
    """Those of `numbers` that may turn out to be carried, and so are also kept as cells."""


@dataclass(frozen=True)
class Survey:
    profile: Profile
    traits: Mapping[str, Traits]
    digests: bytes

    @classmethod
    def of(cls, block: Block, plan: Plan) -> "Survey":
        digest = xxhash.xxh3_128(block.values.T)
        digest.update(
            pa.RecordBatch.from_pydict(
                {name: block.cells[name].combine_chunks() for name in plan.held}
            ).serialize()
        )
        traits = traits_of(block, plan.numbers, plan.held)
        return cls(Profile.of(block, plan.numbers), traits, digest.digest())

    def merge(self, later: "Survey") -> "Survey":
        traits = {name: own.merge(later.traits[name]) for name, own in self.traits.items()}
        return Survey(self.profile.merge(later.profile), traits, self.digests + later.digests)


@dataclass(frozen=True)
class Scan:
    survey: Survey | None = None
    """None if there are no rows."""
    parts: list[Part] = field(default_factory=list)
    spool: Scratch | None = None

    def merge(self, later: "Scan") -> "Scan":
        if self.survey and later.survey:
            return Scan(self.survey.merge(later.survey), self.parts + later.parts)
        return self if self.survey else later


def scan_in_place(pieces: Sequence[InPlace], plan: Plan, engine: Threads | Cluster) -> Scan:
    """Each worker reads its own pieces, which stay where they are."""
    return engine.map_merge(partial(_scan_piece, plan), pieces, Scan.merge, _LABEL)


def _scan_piece(plan: Plan, piece: InPlace) -> Scan:
    surveys = (Survey.of(block, plan) for block in piece.read(plan.numbers, plan.held))
    if (first := next(surveys, None)) is None:
        return Scan()
    survey = reduce(Survey.merge, surveys, first)
    return Scan(survey, [replace(piece, rows=survey.profile.rows)])


def scan_once(
    pieces: Iterable[InPlace],
    expected: int,
    plan: Plan,
    settings: InputSettings,
    engine: Threads | Cluster,
) -> Scan:
    """Read here, keeping the blocks in memory until they outgrow it and on disk from then on."""

    def convert(piece: InPlace) -> list[tuple[Block, Survey]]:
        return [(block, Survey.of(block, plan)) for block in piece.read(plan.numbers, plan.held)]

    positions = {name: position for position, name in enumerate(plan.numbers)}
    room = settings.memory_mb * 2**20 if isinstance(engine, Threads) else 0
    threads = min(_BLOCKS_IN_FLIGHT, engine.workers if isinstance(engine, Threads) else 2)
    total, spool = None, None
    spooled: list[Part] = []
    waiting: deque[InMemory] = deque()
    for done, converted in enumerate(_in_order(convert, pieces, threads), 1):
        for block, survey in converted:
            total = total.merge(survey) if total else survey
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


def _in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """A threaded map that, unlike joblib's, draws an item only when a result has been taken."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
