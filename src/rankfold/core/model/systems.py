"""Many small linear systems (I - C) x = b, where I - C is positive definite."""

from collections.abc import Iterator

import numpy as np

from .cells import CACHE_CELLS, Array

_MOST_UNKNOWNS, _LEAST_SYSTEMS = 32, 128
"""With more unknowns, or fewer systems, LAPACK is quicker though it takes them one by one."""
_CALL_CELLS = 4_000
"""A further call takes as long as this many cells of systems."""
_PADDING = 1.125
"""Systems within this ratio of sizes, and two unknowns, share a stack: that spares more in calls
than the padding costs."""


def stacks(sizes: Array, keys: Array, least_cells: int) -> Iterator[Array]:
    """Positions of systems to solve together, the largest last. Empty ones are left out.

    First come those that share a key, where they are worth a call of their own. The rest go by
    size, as many at a time as fit the cache, where each unknown takes `least_cells` at least.
    """
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-np.inf))
    repeats, sizes = np.diff(firsts, append=len(keys)), sizes.copy()
    is_worth = (repeats - 1) * sizes[order[firsts]] ** 2 >= _CALL_CELLS
    for first, count in zip(firsts[is_worth].tolist(), repeats[is_worth].tolist(), strict=True):
        alike = order[first : first + count]
        own = sizes[alike]
        alike = alike[own == own[0]]
        yield alike
        sizes[alike] = 0
    order = np.argsort(sizes.astype(np.min_scalar_type(sizes.max())), kind="stable")
    ordered, start = sizes[order], len(sizes) - int(np.count_nonzero(sizes))
    while start < len(order):
        size = int(ordered[start] * _PADDING) + 2
        fitting = max(2 * CACHE_CELLS // (size * max(size, least_cells)), 1)
        end = min(int(ordered.searchsorted(size, side="right")), start + fitting)
        yield order[start:end]
        start = end


def are_many(systems: int, size: int) -> bool:
    """Then `solve` is quickest if the axis of the systems is the innermost in memory."""
    return systems >= _LEAST_SYSTEMS and size <= _MOST_UNKNOWNS


def solve(coupling: Array, right: Array) -> Array:
    """Uses up `coupling`, which has a matrix for each row of `right`, or one for all."""
    systems, size, _ = coupling.shape
    if systems == 1:
        return np.linalg.solve(np.eye(size) - coupling[0], right.T).T
    if not are_many(systems, size):
        coupling[:, np.arange(size), np.arange(size)] -= 1
        return -np.linalg.solve(coupling, right[..., None])[..., 0]
    # Cholesky's method on all systems at once. Row j becomes column j of the factor, negated.
    lower, solution = np.ascontiguousarray(coupling.T), np.array(right.T, order="C")
    roots = np.empty_like(solution)
    for at in range(size):
        earlier, column = lower[:at, at], lower[at, at:]
        column += np.einsum("kin,kn->in", lower[:at, at:], earlier)
        np.sqrt(1 - column[0], out=roots[at])
        column /= roots[at]
        solution[at] += np.einsum("kn,kn->n", solution[:at], earlier)
        solution[at] /= roots[at]
    for at in reversed(range(size)):
        solution[at] += np.einsum("in,in->n", lower[at, at + 1 :], solution[at + 1 :])
        solution[at] /= roots[at]
    return solution.T
