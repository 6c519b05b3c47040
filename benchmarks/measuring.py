"""Timing side by side, peak memory, and Markdown tables."""

import statistics
import time
import tracemalloc
from collections.abc import Callable

Work = Callable[[], object]


def seconds(work: Work, pause: float = 0) -> float:
    """A pause lets the idle BLAS threads of the work before stop spinning."""
    time.sleep(pause)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works: Work, repeats: int = 3, pause: float = 0) -> list[float]:
    """In turns, so that a busy spell of the machine falls on all. Quick work runs more often."""
    times = [[seconds(work, pause)] for work in works]
    slowest = max(first for [first] in times)
    for _ in range(max(repeats, min(300, int(1 / (slowest + pause)))) - 1):
        for work, taken in zip(works, times, strict=True):
            taken.append(seconds(work, pause))
    return [statistics.median(taken) for taken in times]


def extra_megabytes(work: Work) -> float:
    """The peak of what Python and NumPy allocate during the work."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def duration(taken: float) -> str:
    for size, unit in ((1, "s"), (1e-3, "ms")):
        if taken >= size / 10:
            return f"{taken / size:.3g} {unit}"
    return f"{taken * 1e6:.3g} µs"


def faster(ours: float, theirs: float) -> str:
    return f"{theirs / ours:.1f}x"


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
