"""Independent pieces of numerical work, on the cores that BLAS would have had."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_LEAST_CELLS = 2_000_000
"""With less work, threads spend as long on waiting for each other as they save."""
_taken = Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def cores_of_blas() -> Iterator[int]:
    """Leaves BLAS one thread, and gives how many it had; or 1 if someone else has taken them.

    The limit holds for the whole process, so only one caller at a time may set and restore it.
    """
    if not _taken.acquire(blocking=False):
        yield 1
        return
    try:
        cores = min((each.num_threads for each in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield cores
    finally:
        _taken.release()


def on_all_cores[Item, Merged](
    function: Callable[[Item], Merged], items: Iterable[Item], cells: float
) -> list[Merged]:
    """`function` of each item, in order. `cells` is about how many numbers they handle in all.

    BLAS shares out only its products, and those badly when they are small. Whatever limits its
    threads, such as a grid search's worker, limits these too.
    """
    if cells < _LEAST_CELLS:
        return list(map(function, items))
    with cores_of_blas() as cores, ThreadPoolExecutor(cores) as pool:
        return list((pool.map if cores > 1 else map)(function, items))
