"""The one step of a fit, or of an update, that reads the table."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rankfold.core.fit.folds import EffectiveSize, plan_folds
from rankfold.core.fit.imputation import learn_imputer
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.outliers import clean, with_bounds
from rankfold.core.fit.scaling import (
    NO_EMBEDDING,
    center_and_scale,
    find_embeddings,
    fit_scaler,
    refreshed,
)
from rankfold.core.fit.splits import Folds, MatrixFolds, RowFolds
from rankfold.core.fit.summing import Cleaner, Streamed, Tally, tally_block, tally_chunk
from rankfold.core.fit.target import Extension, Labelled, Labels, Supervision, Target
from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import FactorModel
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.scaler import Scaler
from rankfold.core.stats.chunks import MOST_COLUMNS, Table
from rankfold.core.stats.covariance import (
    MATRIX_COLUMNS,
    RESIDENT_MATRIX_COLUMNS,
    Covariance,
    LowRank,
    Moments,
    Prior,
    pool,
)
from rankfold.core.stats.eigen import Spectrum, reweighted
from rankfold.core.stats.factor_analysis import (
    correlation_spectrum,
    correlation_weights,
    factors_of,
)
from rankfold.core.stats.quantile_sketch import QuantileSketch
from rankfold.core.stats.quantiles import (
    QUARTILES,
    SortedColumns,
    exact_quartiles,
)
from rankfold.core.stats.ranks import Grid, streamed_quartiles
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
    supervision: Supervision | None = None
    embedding: Array | None = None

    @property
    def moments(self) -> Moments | None:
        return self.covariance if isinstance(self.covariance, Moments) else None

    @property
    def low_rank(self) -> LowRank | None:
        return self.covariance if isinstance(self.covariance, LowRank) else None

    def weighted(self, share: float) -> "SufficientStatistics":
        sketch = replace(self.sketch, weight=self.sketch.weight * share)
        supervision = self.supervision
        if supervision and supervision.moments:
            supervision = replace(supervision, moments=supervision.moments * share)
        covariance = self.covariance * share
        return replace(self, sketch=sketch, covariance=covariance, supervision=supervision)


@dataclass(frozen=True)
class Statistics:
    """All that is known of a table. Arrays have one entry for each z-score."""

    inputs: InputSchema
    scaler: Scaler
    flat: Array
    embedding: Array
    """The number of the embedding that a z-score is an entry of, or `NO_EMBEDDING`."""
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
    labelled: Labelled | None
    correlations: Spectrum
    depth: int
    """How many of `correlations` the factor model has."""
    factor_model: FactorModel
    sample: Sample
    sample_folds: Array
    effective: EffectiveSize
    observed: Array
    """The share of cells that are not gaps."""
    imputation_error: float
    """The variance that estimating the gaps adds to the correlation of two residuals."""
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

    def guess(self, weights: Array, count: int) -> Array:
        """At the first components of the columns times `weights`, from the correlations'."""
        vectors = self.correlations.vectors[:, :count]
        return reweighted(vectors, correlation_weights(self.folds.total), weights)


def summarize(
    table: Table,
    inputs: InputSchema,
    options: FitOptions,
    groups: Array | None = None,
    prior: SufficientStatistics | None = None,
    target: Target | None = None,
) -> Statistics:
    """Rows with the same label in `groups` are held out together."""
    _check(table, 1 if prior else 2, group=groups, target=target.labels if target else None)
    seed, robust = options.random_state, options.scaling == "robust"
    width = table.shape[1] + sum(map(len, inputs.levels.values()))
    is_dense = isinstance(table.resident, np.ndarray)
    as_matrix = width <= min(
        table.shape[0], RESIDENT_MATRIX_COLUMNS if is_dense else MATRIX_COLUMNS
    )
    as_matrix = prior.moments is not None if prior else as_matrix
    sample = draw(table, seed, None if as_matrix else _affordable_rows(table, width))

    ordered = SortedColumns.of(sample.values)
    sketch = QuantileSketch.of(ordered, sample.table_rows, len(sample.positions))
    if prior:
        scaler, flat = refreshed(prior.scaler, prior.flat, prior.sketch + sketch), prior.flat
    else:
        scaler, flat = fit_scaler(table, sample, ordered, inputs)
    embedding = prior.embedding if prior else find_embeddings(sample.values, scaler, inputs)
    embedding = np.full(len(flat), NO_EMBEDDING) if embedding is None else embedding
    quartiles = ordered.quantiles(QUARTILES)
    grid = None
    if robust and sample.extent is not None and not sample.is_whole:
        grid = Grid.of(ordered, sample.extent)
    if robust:
        scaler = with_bounds(scaler, ordered, prior.scaler if prior else None)
    del ordered  # as large as the sample
    earlier = prior.covariance.converted(*conversion(prior.scaler, scaler)) if prior else None

    plan, effective, sample_groups = plan_folds(sample, scaler, options.folds, groups)
    sample_folds = plan.of(sample.positions)
    cleaned = clean(sample.values, scaler).for_filling()
    if not cleaned.kept.any():
        raise DataError("Every row is empty or made of gross errors; there is nothing to learn.")
    is_wanted = sample.is_whole or not as_matrix or target is not None
    imputer = learn_imputer(cleaned, is_wanted, sample.table_rows, as_matrix, earlier, seed)
    cleaner = Cleaner(scaler, imputer)
    labels, supervision = None, prior.supervision if prior else None
    if prior and supervision:
        supervision = supervision.converted(*conversion(prior.scaler, scaler))
    if target:
        extension = (
            supervision.extension
            if supervision
            else Extension.of(target, cleaned.z, scaler.numbers)
        )
        labels = Labels(extension, target.labels, target.folds(plan))
    if sample.is_whole:
        tally = tally_block(plan if as_matrix else None, labels, 0, cleaned)
    else:
        summarise = partial(tally_chunk, cleaner, plan if as_matrix else None, labels, grid)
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

    labelled = sample_labels = None
    if labels:
        sample_labels = labels.extension.coded(labels.labels[sample.positions])
        before = supervision.moments if supervision else None
        if as_matrix:
            labelled = Labelled(labels.extension, MatrixFolds(tally.labelled, before))
        else:
            rows, at = labels.extend(cleaned.z, sample.positions[cleaned.kept])
            by_row = RowFolds(rows, at, np.zeros(rows.shape[1]), before)
            labelled = Labelled(labels.extension, by_row)

    if robust and not sample.is_whole:
        quartiles = _quartiles(table, tally)
        sketch = sketch.through(quartiles)
    if prior:
        sketch = prior.sketch + sketch
        quartiles = sketch.quantiles(QUARTILES)
    center, scale = center_and_scale(
        options.scaling, scaler, flat, embedding, covariance, quartiles
    )

    observed = 1 - tally.missing / sample.table_rows
    correlations, depth = correlation_spectrum(
        folds.rough, float(observed.mean()), seed, imputer.hint
    )
    factors = factors_of(folds.total, correlation_weights(folds.total), correlations, depth)
    return Statistics(
        inputs=inputs,
        scaler=scaler,
        flat=flat,
        embedding=embedding,
        center=center,
        scale=scale,
        weights=scaler.unit / scale,
        variances=covariance.variances * (scaler.unit / scale) ** 2,
        sketch=sketch,
        covariance=covariance,
        folds=folds,
        labelled=labelled,
        correlations=correlations,
        depth=depth,
        factor_model=factors.factor_model(),
        sample=replace(sample, groups=sample_groups, labels=sample_labels),
        sample_folds=sample_folds,
        effective=effective,
        observed=observed,
        imputation_error=imputer.error,
        missing=tally.missing,
        gross=tally.gross,
        gross_rows=tally.gross_rows,
        gross_row_count=tally.gross_count,
        seed=seed,
    )


def conversion(old: Scaler, new: Scaler) -> tuple[Array, Array]:
    """The factor and the offset that make `new`'s z-scores of `old`'s, for the same columns."""
    return old.unit / new.unit, (old.median - new.median) / new.unit


def _check(table: Table, least_rows: int, **labels: Array | None) -> None:
    rows, width = table.shape
    if rows < least_rows:
        raise DataError(f"The table has {rows} sample(s); it needs at least {least_rows}.")
    if width > MOST_COLUMNS:
        raise DataError(
            f"The table has {width:,} columns; the limit is {MOST_COLUMNS:,}. "
            "If its samples are in columns, transpose it."
        )
    for kind, given in labels.items():
        if given is not None and len(given) != rows:
            raise DataError(
                f"There are {len(given)} {kind} labels for {rows} rows; expected one each."
            )


def _affordable_rows(table: Table, width: int) -> int:
    """Without a matrix the folds are made of rows, so as many are drawn as memory allows."""
    if table.resident is not None:
        return table.shape[0]
    return max(table.memory // (8 * width), min(width, MATRIX_COLUMNS)) // _ROW_COPIES


def _quartiles(table: Table, tally: Tally) -> Array:
    if tally.ranks:
        return streamed_quartiles(table, tally.ranks)
    return exact_quartiles(table.resident, table.engine)
