"""Many small linear systems (I - C) x = b, where I - C is positive definite."""

from collections.abc import Iterator

import numpy as np

from .cells import CACHE_CELLS, Array

_MOST_UNKNOWNS, _LEAST_SYSTEMS = 48, 40
"""With more unknowns, or fewer systems, LAPACK is quicker though it takes them one by one."""
_PADDING = 1.125
"""Systems within this ratio of sizes, and two unknowns, share a stack: that spares more in calls
than the padding costs."""


def stacks(sizes: Array, least_cells: int) -> Iterator[Array]:
    """Positions of systems of about one size, as many at a time as fit the cache; largest last.

    Each unknown takes `least_cells`, or the size of its system if that is more.
    """
    order = np.argsort(sizes, kind="stable")
    ordered, start = sizes[order], 0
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
    """`coupling` is (systems, size, size), and is used up. `right` is (systems, size)."""
    systems, size = right.shape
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
