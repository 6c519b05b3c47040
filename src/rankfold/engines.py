"""One map-and-merge: on threads here, or on a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from joblib import cpu_count

from rankfold.core.model.cells import Matrix, stored_cells
from rankfold.core.stats.chunks import Chunk, Engine, Merge
from rankfold.core.stats.cores import LEAST_CELLS, cores_from_blas, equal_parts
from rankfold.errors import ConfigError, RankfoldError

__all__ = [
    "ArrayTable",
    "Cluster",
    "Engine",
    "Partition",
    "PartitionedTable",
    "Progress",
    "Threads",
    "in_order",
    "no_progress",
]

Progress = Callable[[str, int, int], None]
"""Told the label of a pass, how many of its items are done, and how many there are."""
Partition = Callable[[], Iterable[Chunk]]
"""Reads one worker's share of a table. It must pickle, to reach a cluster."""

_CHUNK_CELLS = 8_000_000
"""64 MB of numbers: long enough for BLAS to reach full speed, and small beside the table."""
_ROWS_PER_COLUMN = 5
"""A chunk's summary is d x d, so fewer rows than this would hardly be worth it."""
_CONNECT_SECONDS = 10
"""A scheduler that is up answers well within this."""
_WORKER_SECONDS = 30
"""How long a cluster may have no worker: enough for one to start, or to be restarted."""
_POLL_SECONDS = 0.05
"""Adds little to a short pass."""


def no_progress(label: str, done: int, total: int) -> None:
    """Report nothing."""


def in_order[Item, Done](
    function: Callable[[Item], Done], items: Iterable[Item], threads: int, ahead: int
) -> Iterator[Done]:
    """A threaded map that draws no more than `ahead` items before their results are taken.

    joblib's draws without that bound, and looks for results only every 10 ms.
    """
    pool, running = ThreadPoolExecutor(threads), deque[Future[Done]]()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Threads:
    workers: int = field(default_factory=cpu_count)
    progress: Progress = no_progress

    def map_merge[Item, Merged](
        self,
        function: Callable[[Item], Merged],
        items: Sequence[Item],
        merge: Merge[Merged],
        label: str,
    ) -> Merged:
        if len(items) == 1:
            return function(items[0])
        # One BLAS thread each: the workers already fill the cores.
        with cores_from_blas():
            results = in_order(function, items, self.workers, 2 * self.workers)
            merged: Merged = reduce(merge, self._reported(results, label, len(items)))
        return merged

    def _reported[Merged](
        self, results: Iterable[Merged], label: str, total: int
    ) -> Iterator[Merged]:
        self.progress(label, 0, total)
        for done, result in enumerate(results, 1):
            self.progress(label, done, total)
            yield result


@dataclass(frozen=True)
class Cluster:
    """A Dask scheduler. Workers read their own items, and summaries are merged as a tree."""

    address: str
    progress: Progress = no_progress

    def map_merge[Item, Merged](
        self,
        function: Callable[[Item], Merged],
        items: Sequence[Item],
        merge: Merge[Merged],
        label: str,
    ) -> Merged:
        with self._connect() as client:
            # As a task's result, the function (it may hold a model) travels once to each worker
            # and can be made again. Scattered data would die with the workers that held it.
            shared = client.submit(partial(_itself, function), pure=False)
            level = [client.submit(partial(_apply, item), shared, pure=False) for item in items]
            finished: set[str] = set()
            for future in level:
                future.add_done_callback(lambda done: finished.add(done.key))
            while len(level) > 1:
                pairs = [
                    client.submit(partial(_merge_copy, merge), *pair, pure=False)
                    for pair in zip(level[::2], level[1::2], strict=False)
                ]
                level = pairs + level[2 * len(pairs) :]
            staffed = time.monotonic()
            while not level[0].done():
                if client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _WORKER_SECONDS:
                    raise RankfoldError(
                        f"The Dask scheduler at {self.address} has had no worker for "
                        f"{_WORKER_SECONDS:g} s. Start one with `dask worker {self.address}`."
                    )
                self.progress(label, len(finished), len(items))
                time.sleep(_POLL_SECONDS)
            self.progress(label, len(items), len(items))
            return level[0].result()

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise ConfigError(
                "A Dask scheduler is set, but Dask is not installed. "
                "Install Rankfold with its `dask` extra."
            ) from error
        connect: Any = Client
        try:
            return connect(self.address, set_as_default=False, timeout=_CONNECT_SECONDS)
        except OSError as error:
            raise RankfoldError(f"No Dask scheduler answers at {self.address}.") from error


def _itself[Item](value: Item) -> Item:
    return value


def _apply[Item, Merged](item: Item, function: Callable[[Item], Merged]) -> Merged:
    return function(item)


def _merge_copy[Merged](merge: Merge[Merged], first: Merged, second: Merged) -> Merged:
    # After a worker dies Dask may run a merge again, so its inputs must stay as they were.
    return merge(deepcopy(first), second)


@dataclass(frozen=True)
class ArrayTable:
    """A table that is in memory."""

    resident: Matrix
    engine: Threads = field(default_factory=Threads)
    memory: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.resident.shape
        return rows, columns

    def map_merge[Merged](
        self, summarise: Callable[[Chunk], Merged], merge: Merge[Merged], label: str
    ) -> Merged:
        # The cuts depend on the table alone, so that the number of workers never changes a sum.
        rows, columns = self.shape
        cells = stored_cells(self.resident)
        count = min(1 + cells // _CHUNK_CELLS, max(2, rows // (_ROWS_PER_COLUMN * columns)))
        parts = equal_parts(rows, count + count % 2 if cells >= LEAST_CELLS else 1)

        def summarise_rows(part: slice) -> Merged:
            return summarise(Chunk(part.start, self.resident[part]))

        return self.engine.map_merge(summarise_rows, parts, merge, label)


@dataclass(frozen=True)
class PartitionedTable:
    """A table that is read anew for each pass, by whichever worker gets each partition."""

    partitions: Sequence[Partition]
    shape: tuple[int, int]
    engine: Engine = field(default_factory=Threads)
    memory: int = 256 * 2**20
    resident: None = None

    def map_merge[Merged](
        self, summarise: Callable[[Chunk], Merged], merge: Merge[Merged], label: str
    ) -> Merged:
        function = partial(_summarise_partition, summarise, merge)
        return self.engine.map_merge(function, self.partitions, merge, label)


def _summarise_partition[Merged](
    summarise: Callable[[Chunk], Merged], merge: Merge[Merged], partition: Partition
) -> Merged:
    return reduce(merge, map(summarise, partition()))
