"""Leading eigenpairs that are only as exact as choosing k needs.

Components that stand clear of the noise come out right, and the others as other mixtures of that
noise. A `hint` is a guess at the clear ones; for a fold, see `Spectrum.hint`.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rankfold.core.model.cells import Array, stored_cells
from rankfold.core.stats.cores import on_all_cores
from rankfold.core.stats.covariance import (
    Covariance,
    Moments,
    RowCovariance,
    Stacked,
    degrees,
    row_product,
)
from rankfold.core.stats.eigen import (
    FEW_VECTORS,
    GRAM_ROWS,
    OVERSAMPLING,
    ROUGH_STEPS,
    SMALL,
    Spectrum,
    decompose,
    eigenpairs,
    first_guess,
    iterate,
    leading_eigenpairs,
    step,
)
from rankfold.core.stats.gram import among, axes_of, gram_of
from rankfold.core.stats.whitening import WELL_CONDITIONED, orthonormal, whitening_of

_HINTED_STEPS = 2
"""Enough to follow clear components from one weighting of the columns to another."""
FOLD_STEPS = 1
"""The rows outside a fold are most of all rows, so this follows a hint of those."""
_SEARCH_IN_ROWS = 20
"""For each vector, a search without a hint takes as long as the Gram matrix of this many rows."""
_TINY = 64
"""Up to this size a full eigendecomposition is as quick as following a hint."""


def sketch(
    covariance: Covariance,
    weights: Array,
    count: int,
    seed: int,
    hint: Array | None = None,
    hinted_steps: int = _HINTED_STEPS,
) -> Spectrum:
    """Of the covariance of the columns times `weights`."""
    if _is_sooner_exact(min(len(weights), covariance.rows), count, hint):
        return decompose(covariance, weights, count, seed)
    if hint is None and isinstance(covariance, Moments):
        covariance = covariance.in_float32()
    elif (
        hint is None
        and isinstance(covariance, RowCovariance | Stacked)
        and _is_sooner_by_rows(covariance.rows, len(weights), count)
    ):
        return _by_rows(covariance, [np.arange(round(covariance.rows))], weights, count, seed)[0]
    image = first_guess(len(weights), count, seed, hint)
    for _ in range(ROUGH_STEPS - 1 if hint is None else hinted_steps):
        basis, image = step(covariance, weights, image)
    return _nystrom(basis, image).first(count)


def sketch_without_each(
    every: Stacked, weights: Array, count: int, seed: int, hint: Array | None
) -> list[Spectrum] | None:
    """For each part, a sketch of the others. None if they would have no work in common."""
    sizes = [part.z.shape[0] for part in every.parts]
    rows = sum(sizes) - min(sizes)
    if hint is None and _is_sooner_by_rows(rows, len(weights), count):
        owners = np.repeat(np.arange(len(sizes)), sizes)
        subsets = [np.flatnonzero(owners != part) for part in range(len(sizes))]
        return _by_rows(every, subsets, weights, count, seed)
    if hint is None or _is_sooner_exact(min(len(weights), rows), count, hint):
        return None
    # All take their one step from the same basis, so each part's rows are multiplied once.
    basis = orthonormal(first_guess(len(weights), count, seed, hint))
    vectors, cells = basis * weights[:, None], sum(stored_cells(part.z) for part in every.parts)
    products = on_all_cores(lambda part: row_product(part.z, vectors), every.parts, cells)
    total = sum(products)

    def without(part: int) -> Spectrum:
        image = every.without(part).from_product(total - products[part], vectors)
        image *= weights[:, None]
        return _nystrom(basis, image).first(count)

    return on_all_cores(without, range(len(sizes)), cells)


def _is_sooner_exact(size: float, count: int, hint: Array | None = None) -> bool:
    return size <= (max(SMALL, FEW_VECTORS * count) if hint is None else max(_TINY, 2 * count))


def _is_sooner_by_rows(rows: float, columns: int, count: int) -> bool:
    if _is_sooner_exact(rows, count):
        return rows <= min(columns, GRAM_ROWS)
    return rows < min(_SEARCH_IN_ROWS * (count + OVERSAMPLING), columns / 2, GRAM_ROWS)


def _by_rows(
    covariance: RowCovariance | Stacked,
    subsets: Sequence[Array],
    weights: Array,
    count: int,
    seed: int,
) -> list[Spectrum]:
    """For each subset of the rows, from its part of one Gram matrix."""
    is_exact = _is_sooner_exact(max(map(len, subsets)), count)
    z = covariance.z.astype(np.float64, copy=False) if is_exact else covariance.z
    products = gram_of(z, weights)

    def of(rows: Array) -> Spectrum:
        gram = among(products, rows)
        if is_exact:
            by_row = leading_eigenpairs(gram.products / degrees(len(rows)), count).first(count)
        else:
            start = first_guess(len(rows), count, seed, None)
            by_row = iterate(gram.in_float32(), np.ones(len(rows)), start, ROUGH_STEPS).first(count)
        axes = axes_of(z, rows, weights, by_row.values, by_row.vectors)
        # What estimated gaps hide is added along the axes found.
        return Spectrum(by_row.values + (covariance.unseen * weights**2) @ np.square(axes), axes)

    return on_all_cores(of, subsets, len(subsets) * stored_cells(z))


def _nystrom(basis: Array, image: Array) -> Spectrum:
    """Eigenpairs within the image, which is a step further than the basis at no further product.

    Where the covariance has too low a rank to give the image right angles, the basis must do.
    """
    inner = basis.T @ image
    with suppress(np.linalg.LinAlgError):
        root = image @ whitening_of(inner)
        small = eigenpairs(root.T @ root)
        if small.values[-1] > WELL_CONDITIONED**2 * small.values[0]:
            return Spectrum(small.values, root @ (small.vectors / np.sqrt(small.values)))
    small = eigenpairs(inner)
    return Spectrum(small.values, basis @ small.vectors)
