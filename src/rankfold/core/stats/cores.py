"""Independent pieces of numerical work, on the cores that BLAS would have had.

BLAS shares out only its products, and those badly when they are small. After each, its idle threads
spin for a tenth of a second, in which other threads gain nothing. So a fit leaves it one thread.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from threading import Lock, local
from typing import Any

from threadpoolctl import ThreadpoolController

LEAST_CELLS = 500_000
"""With less work, threads spend as long on waiting for each other as they save."""
STEPS_PER_CELL = 32
"""So many steps of a matrix product take as long as the usual work on one cell."""
_PAIR_CELLS, _MOST_PARTS = 4_000_000, 8
"""Work is cut into two parts for so many cells. Each part's result may be a large matrix."""
_taken = Lock()


class _Held(local):
    """The cores, as the one thread that has taken them sees them. Any other works alone."""

    cores = 1


_held = _Held()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def cores_from_blas() -> Iterator[None]:
    """Leaves BLAS one thread, and gives this thread's `on_all_cores` as many as it had.

    The limit holds for the whole process, so only one caller at a time may set and restore it.
    """
    if not _taken.acquire(blocking=False):
        yield
        return
    try:
        _held.cores = min((each.num_threads for each in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield
    finally:
        _held.cores = 1
        _taken.release()


def cores_to_blas(is_worth: bool) -> Any:
    """A context in which BLAS has them back, for one long call."""
    return _blas().limit(limits=_held.cores) if is_worth and _held.cores > 1 else nullcontext()


def on_all_cores[Item, Done](
    function: Callable[[Item], Done], items: Iterable[Item], cells: float
) -> list[Done]:
    """`function` of each item, in order. `cells` is about how many numbers they handle in all.

    Whatever limits the threads of BLAS, such as a grid search's worker, limits these too.
    """
    items = list(items)
    if cells < LEAST_CELLS or len(items) < 2:
        return list(map(function, items))
    with cores_from_blas(), ThreadPoolExecutor(_held.cores) as pool:
        return list((pool.map if _held.cores > 1 else map)(function, items))


def in_parts[Done](function: Callable[[slice], Done], count: int, cells: float) -> list[Done]:
    """`function` of equal parts of `count` things.

    The cuts depend on the work alone, so that the number of cores never changes a sum.
    """
    parts = 1 if cells < LEAST_CELLS else 2 + 2 * int(cells // _PAIR_CELLS)
    return on_all_cores(function, equal_parts(count, min(parts, _MOST_PARTS)), cells)


def equal_parts(count: int, parts: int) -> list[slice]:
    """Of `count` things: fewer parts, if there are too few things."""
    parts = min(parts, max(count, 1))
    return [slice(*cut) for cut in pairwise(count * part // parts for part in range(parts + 1))]
