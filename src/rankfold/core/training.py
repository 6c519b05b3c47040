"""A fit in three steps: `scale`, `choose_k`, `fit_model`."""

from dataclasses import dataclass

import numpy as np

from rankfold.core.fit.options import FitOptions
from rankfold.core.model.cells import Array
from rankfold.core.model.factor_model import Gaussian
from rankfold.core.model.model import Limits, Model
from rankfold.core.model.projection import Projection
from rankfold.core.monitoring.baseline import Baseline
from rankfold.core.monitoring.calibration import drift_baseline, held_out_statistics
from rankfold.core.monitoring.limits import HeldOut, held_out_limits, spike_limit, textbook_limits
from rankfold.core.scaling import Scaled, scale
from rankfold.core.selection.rules import SPARE_COMPONENTS, Selection, choose_k
from rankfold.core.stats.covariance import MATRIX_COLUMNS, LowRank, Moments, Rows
from rankfold.core.stats.eigen import Spectrum, iterate, solver_for, with_fixed_signs
from rankfold.core.stats.factor_analysis import correlation_weights, factors_of, fresh_row_inflation
from rankfold.core.stats.quantile_sketch import Outline
from rankfold.core.stats.rotation import varimax

__all__ = ["Fit", "Memory", "choose_k", "fit_model", "scale"]

_STREAMED_PASSES = 4


@dataclass(frozen=True)
class Memory:
    """The summaries that an update starts from. They hold no row."""

    moments: Moments | None
    low_rank: LowRank | None
    """In place of `moments`, for a table too wide for a matrix."""
    outline: Outline
    flat: Array
    held_out: HeldOut


@dataclass(frozen=True)
class Fit:
    model: Model
    baseline: Baseline
    memory: Memory
    options: FitOptions
    selection: Selection
    rows: int
    eigenvalues: Array
    """All of them, or only the leading ones under the randomized solver."""
    total_variance: float
    solver: str
    left_out: dict[str, str]
    tamed: Array
    """Per column: cells that were clipped, or so far out that they were estimated instead."""
    missing: Array
    gross_rows: Array
    """Row numbers, from 0, of the first 1,000 rows that were left out as gross errors."""
    gross_row_count: int


def fit_model(scaled: Scaled, selection: Selection, options: FitOptions) -> Fit:
    spike = spike_limit(scaled.sample.values, scaled.survey.units)
    return assemble(scaled, selection, options, scaled.structure.curves.gaussians, spike)


def assemble(
    scaled: Scaled,
    selection: Selection,
    options: FitOptions,
    fold_gaussians: dict[int, Gaussian],
    spike: float,
    earlier: tuple[Fit, float] | None = None,
) -> Fit:
    """For an update, `earlier` is the fit so far and the new rows' share of the weight."""
    measured, units, k = scaled.measured, scaled.survey.units, selection.k
    whole, tally, rate = measured.whole, measured.tally, options.false_alarm_rate
    spectrum = _final_spectrum(scaled, k)
    axes, variances = with_fixed_signs(spectrum.vectors[:, :k]), spectrum.values[:k]
    rotation = varimax(axes, variances) if options.rotation else np.eye(k)
    projection = Projection(whole.mean, scaled.weights, axes, variances, rotation, options.whiten)
    sampled = measured.folds.whole
    gaussian = factors_of(sampled, correlation_weights(sampled), *measured.correlations).gaussian()

    held_out = held_out_statistics(measured, fold_gaussians, units, projection, spike)
    if earlier:
        held_out = earlier[0].memory.held_out.mixed(held_out, earlier[1])
    limits = _limits(scaled, spectrum, gaussian, held_out, k, options, spike)
    exceeded = limits.exceeded(held_out.t2, held_out.q, held_out.distance)
    alarm_rate = max(rate, exceeded.sum() / max(len(exceeded), 1)) + held_out.spiked
    baseline = drift_baseline(measured, fold_gaussians, units, alarm_rate, rate)
    if earlier:
        baseline = earlier[0].baseline.mixed(baseline, earlier[1])

    center, spread = np.nan_to_num(scaled.survey.constants), np.ones(len(units.columns))
    center[units.used], spread[units.used] = scaled.center, scaled.scale
    constants = scaled.survey.constants
    model = Model(units, center, spread, constants, scaled.clip, gaussian, projection, limits)
    missing = model.widen(tally.missing)
    missing[~units.used & np.isnan(constants)] = measured.sample.table_rows
    return Fit(
        model=model,
        baseline=baseline,
        memory=Memory(*_summary(scaled, spectrum, k), scaled.outline, scaled.survey.flat, held_out),
        options=options,
        selection=selection,
        rows=measured.sample.table_rows + (earlier[0].rows if earlier else 0),
        eigenvalues=spectrum.values,
        total_variance=float(scaled.variances.sum()),
        solver=solver_for(whole),
        left_out=scaled.survey.left_out,
        tamed=model.widen(tally.tamed),
        missing=missing,
        gross_rows=tally.gross_rows,
        gross_row_count=tally.gross_count,
    )


def _final_spectrum(scaled: Scaled, k: int) -> Spectrum:
    measured = scaled.measured
    count = min(k + SPARE_COMPONENTS, len(scaled.scale), round(measured.folds.whole.rows))
    spectrum = scaled.spectrum(count)
    if measured.whole is measured.folds.whole:
        return spectrum
    # So far only the sample has been decomposed. A few passes bring in every row.
    return iterate(measured.whole, scaled.weights, spectrum.vectors[:, :count], _STREAMED_PASSES)


def _limits(
    scaled: Scaled,
    spectrum: Spectrum,
    gaussian: Gaussian,
    held_out: HeldOut,
    k: int,
    options: FitOptions,
    spike: float,
) -> Limits:
    rows, width, rate = scaled.measured.whole.rows, len(scaled.scale), options.false_alarm_rate
    if options.limits == "held_out":
        modelled = scaled.measured.folds.whole.rows * scaled.measured.observed_share.mean()
        inflation = fresh_row_inflation(modelled, gaussian.factors.shape[1], width)
        return held_out_limits(held_out, inflation, rows, k, rate, spike)
    # Eigenvalues that were not computed share the remaining variance evenly.
    unknown = max(int(min(rows, width)) - len(spectrum.values), 0)
    rest = max(scaled.variances.sum() - spectrum.values.sum(), 0) / max(unknown, 1)
    discarded = np.append(spectrum.values[k : spectrum.rank], np.full(unknown, rest))
    return textbook_limits(rows, k, discarded, rate, spike)


def _summary(scaled: Scaled, spectrum: Spectrum, k: int) -> tuple[Moments | None, LowRank | None]:
    whole = scaled.measured.whole
    if isinstance(whole, Moments):
        return whole, None
    if isinstance(whole, Rows) and len(scaled.scale) <= MATRIX_COLUMNS:
        moments = Moments.of(whole.deviations)
        moments.products[np.diag_indices(len(whole.unseen))] += whole.rows * whole.unseen
        return moments, None
    vectors = spectrum.vectors[:, : k + SPARE_COMPONENTS]
    loadings = vectors * np.sqrt(spectrum.values[: vectors.shape[1]]) / scaled.weights[:, None]
    return None, LowRank(whole.rows, whole.mean, loadings, whole.variances)
