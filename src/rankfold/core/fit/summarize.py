"""The one step of a fit, or of an update, that reads the table."""

from dataclasses import dataclass, replace
from functools import partial

from rankfold.core.fit.folds import EffectiveSize, plan_folds
from rankfold.core.fit.imputation import learn_imputer
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.outliers import clean, with_bounds
from rankfold.core.fit.scaling import center_and_scale, fit_scaler, refreshed
from rankfold.core.fit.splits import Folds, MatrixFolds, RowFolds, moments_by_fold
from rankfold.core.fit.summing import Cleaner, Streamed, Tally, tally_chunk
from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.chunks import MOST_COLUMNS, Table
from rankfold.core.stats.covariance import MATRIX_COLUMNS, Covariance, LowRank, Moments, Prior, pool
from rankfold.core.stats.eigen import Spectrum
from rankfold.core.stats.factor_analysis import (
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.quantile_sketch import QuantileSketch
from rankfold.core.stats.quantiles import (
    QUARTILES,
    SortedColumns,
    edges_near_quartiles,
    exact_quartiles,
    streamed_quartiles,
)
from rankfold.core.stats.sampling import Sample, draw
from rankfold.errors import DataError

_ROW_COPIES = 4
"""Rows that stand in for a matrix are held as read, as z-scores, and split into folds."""


@dataclass(frozen=True)
class SufficientStatistics:
    """What an update needs of the earlier rows. It holds none of them."""

    scaler: Scaler
    flat: Array
    sketch: QuantileSketch
    covariance: Prior

    @property
    def moments(self) -> Moments | None:
        return self.covariance if isinstance(self.covariance, Moments) else None

    @property
    def low_rank(self) -> LowRank | None:
        return self.covariance if isinstance(self.covariance, LowRank) else None

    def weighted(self, share: float) -> "SufficientStatistics":
        sketch = replace(self.sketch, weight=self.sketch.weight * share)
        return replace(self, sketch=sketch, covariance=self.covariance * share)


@dataclass(frozen=True)
class Statistics:
    """All that is known of a table. Arrays have one entry for each z-score."""

    inputs: InputSchema
    scaler: Scaler
    flat: Array
    center: Array
    scale: Array
    weights: Array
    """From z-scores to scaled values."""
    variances: Array
    """Of the scaled values."""
    sketch: QuantileSketch
    covariance: Covariance
    """Of the z-scores of every row, a prior's included."""
    folds: Folds
    """Of the same rows, unless `covariance` is `Streamed`: then of the sample's."""
    correlations: Spectrum
    depth: int
    """How many of `correlations` the factor model has."""
    factor_model: FactorModel
    sample: Sample
    sample_folds: Array
    effective: EffectiveSize
    observed: Array
    """The share of cells that are not gaps."""
    missing: Array
    gross: Array
    gross_rows: Array
    gross_row_count: int
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        """The rows in the folds, and the z-scores of each."""
        return round(self.folds.total.rows), len(self.weights)

    @property
    def paired_rows(self) -> float:
        """How many distinct rows stand behind the correlation of two columns."""
        return float(self.folds.total.rows * self.observed.mean() ** 2 * self.effective.distinct)


def summarize(
    table: Table,
    inputs: InputSchema,
    options: FitOptions,
    groups: Array | None = None,
    prior: SufficientStatistics | None = None,
) -> Statistics:
    """Rows with the same label in `groups` are held out together."""
    _check(table, groups, 1 if prior else 2)
    seed, robust = options.random_state, options.scaling == "robust"
    width = table.shape[1] + sum(map(len, inputs.levels.values()))
    as_matrix = width <= min(table.shape[0], MATRIX_COLUMNS)
    as_matrix = prior.moments is not None if prior else as_matrix
    sample = draw(table, seed, None if as_matrix else _affordable_rows(table, width))

    ordered = SortedColumns.of(sample.values)
    sketch = QuantileSketch.of(ordered, sample.table_rows, len(sample.positions))
    if prior:
        scaler, flat = refreshed(prior.scaler, prior.flat, prior.sketch + sketch), prior.flat
    else:
        scaler, flat = fit_scaler(table, sample, ordered, inputs)
    quartiles = ordered.quantiles(QUARTILES)
    is_streamed = sample.extent is not None and not sample.is_whole
    edges = edges_near_quartiles(ordered, sample.extent) if robust and is_streamed else None
    del ordered  # as large as the sample
    scaler = (
        with_bounds(scaler, sample.values, prior.scaler if prior else None) if robust else scaler
    )
    earlier = prior.covariance.converted(*conversion(prior.scaler, scaler)) if prior else None

    plan, effective, labels = plan_folds(sample, scaler, options.folds, groups)
    sample_folds = plan.of(sample.positions)
    cleaned = clean(sample.values, scaler)
    if not cleaned.kept.any():
        raise DataError("Every row is empty or made of gross errors; there is nothing to learn.")
    imputer = learn_imputer(cleaned, as_matrix, earlier, seed)
    cleaner = Cleaner(scaler, imputer)
    if sample.is_whole:
        tally = Tally.of(cleaned, 0)
        tally.moments = moments_by_fold(cleaned.z, sample_folds[cleaned.kept]) if as_matrix else {}
    else:
        summarise = partial(tally_chunk, cleaner, plan if as_matrix else None, edges)
        tally = table.map_merge(summarise, Tally.absorb, "Summing")

    folds: Folds
    if as_matrix:
        assert not isinstance(earlier, LowRank)
        by_fold = {fold: imputer.restored(each) for fold, each in tally.moments.items()}
        folds = MatrixFolds(by_fold, earlier)
    else:
        folds = RowFolds(cleaned.z, sample_folds[cleaned.kept], imputer.unseen, earlier)
    in_folds = as_matrix or sample.is_whole
    covariance = folds.total if in_folds else pool(earlier, Streamed(table, cleaner, tally))

    if robust and not sample.is_whole:
        quartiles = _quartiles(table, tally)
        sketch = sketch.through(quartiles)
    if prior:
        sketch = prior.sketch + sketch
        quartiles = sketch.quantiles(QUARTILES)
    center, scale = center_and_scale(options.scaling, scaler, flat, covariance, quartiles)

    observed = 1 - tally.missing / sample.table_rows
    correlations, depth = correlation_spectrum(folds.total, float(observed.mean()), seed)
    factors = factors_of(folds.total, correlation_weights(folds.total), correlations, depth)
    return Statistics(
        inputs=inputs,
        scaler=scaler,
        flat=flat,
        center=center,
        scale=scale,
        weights=scaler.unit / scale,
        variances=covariance.variances * (scaler.unit / scale) ** 2,
        sketch=sketch,
        covariance=covariance,
        folds=folds,
        correlations=correlations,
        depth=depth,
        factor_model=factors.factor_model(),
        sample=replace(sample, groups=labels),
        sample_folds=sample_folds,
        effective=effective,
        observed=observed,
        missing=tally.missing,
        gross=tally.gross,
        gross_rows=tally.gross_rows,
        gross_row_count=tally.gross_count,
        seed=seed,
    )


def conversion(old: Scaler, new: Scaler) -> tuple[Array, Array]:
    """The factor and the offset that make `new`'s z-scores of `old`'s, for the same columns."""
    return old.unit / new.unit, (old.median - new.median) / new.unit


def _check(table: Table, groups: Array | None, least_rows: int) -> None:
    rows, width = table.shape
    if rows < least_rows:
        raise DataError(f"The table has {rows} sample(s); it needs at least {least_rows}.")
    if width > MOST_COLUMNS:
        raise DataError(
            f"The table has {width:,} columns; the limit is {MOST_COLUMNS:,}. "
            "If its samples are in columns, transpose it."
        )
    if groups is not None and len(groups) != rows:
        raise DataError(f"There are {len(groups)} group labels for {rows} rows; expected one each.")


def _affordable_rows(table: Table, width: int) -> int:
    """Without a matrix the folds are made of rows, so as many are drawn as memory allows."""
    if table.resident is not None:
        return table.shape[0]
    return max(table.memory // (8 * width), min(width, MATRIX_COLUMNS)) // _ROW_COPIES


def _quartiles(table: Table, tally: Tally) -> Array:
    if tally.ranks:
        return streamed_quartiles(table, tally.ranks)
    return exact_quartiles(table.resident, table.engine)
