"""A fit in three steps, `summarize`, `choose_k` and `fit_model`; and an update of one."""

from dataclasses import dataclass, replace

import numpy as np

from rankfold.core.fit import train
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.summarize import Statistics, SufficientStatistics, summarize
from rankfold.core.fit.target import Target
from rankfold.core.model.cells import Array
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.model import Model
from rankfold.core.monitoring.calibration import Calibration, Earlier, calibrate
from rankfold.core.monitoring.drift import with_upsets
from rankfold.core.monitoring.findings import Period
from rankfold.core.monitoring.history import History, RowPlan, review
from rankfold.core.selection.rules import Chosen, Selection, choose_k
from rankfold.core.selection.supervised import continued, project_supervised
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.cores import cores_from_blas
from rankfold.core.stats.eigen import Solver, solver_for
from rankfold.core.stats.factor_analysis import MOST_FACTORS
from rankfold.errors import ConfigError

__all__ = ["Fit", "choose_k", "fit", "fit_model", "summarize", "summarize_history", "update"]


@dataclass(frozen=True)
class Fit:
    model: Model
    options: FitOptions
    selection: Selection
    calibration: Calibration
    sufficient: SufficientStatistics
    rows: int
    """All that were given, with those in `periods`."""
    eigenvalues: Array
    """All of them, or only the leading ones under the randomized solver."""
    total_variance: float
    solver: Solver
    tamed: Array
    """Per column: cells so far out that they were estimated instead."""
    missing: Array
    gross_rows: Array
    """Row numbers, from 0, of the first 1,000 rows that were left out as gross errors."""
    gross_row_count: int
    inherits: bool = False
    """Its features are an earlier version's, and not its own components."""
    periods: tuple[Period, ...] = ()
    """Those that were not learned from."""
    explained: Array | None = None
    """The variance that each axis explains, if that is not its own: it is no principal axis."""

    @property
    def explained_variance_ratio(self) -> Array:
        projection = self.model.projection
        by_axis = projection.variances if self.explained is None else self.explained
        return by_axis @ projection.rotation**2 / self.total_variance

    @property
    def left_out(self) -> dict[str, str]:
        scaler = self.model.scaler
        return {
            scaler.columns[at]: "empty" if np.isnan(scaler.constants[at]) else "constant"
            for at in np.flatnonzero(~scaler.used).tolist()
        }


@cores_from_blas()
def summarize_history(
    table: Table,
    inputs: InputSchema,
    options: FitOptions,
    groups: Array | None = None,
    target: Target | None = None,
    plan: RowPlan | None = None,
    prior: SufficientStatistics | None = None,
) -> tuple[Statistics, History]:
    """`summarize`, without the rows that `plan` leaves out and the upsets among the rest."""

    def summarize_rows(part: Table, rows: Array | slice) -> Statistics:
        labels = target and replace(target, labels=target.labels[rows])
        return summarize(
            part, inputs, options, None if groups is None else groups[rows], prior, labels
        )

    plan = plan or RowPlan()
    # An upset may be the very thing that a target labels, and a group out of time is no period.
    keep_upsets = options.keep_upsets or target or (groups is not None and not plan.timeline)
    return review(table, summarize_rows, replace(plan, seek_upsets=False) if keep_upsets else plan)


@cores_from_blas()
def fit_model(
    statistics: Statistics,
    chosen: Chosen,
    options: FitOptions,
    history: History | None = None,
    earlier: Fit | None = None,
) -> Fit:
    """For an update, `earlier` is the fit so far, with the weight that its rows still have."""
    scaler, selection, k = statistics.scaler, chosen.selection, chosen.selection.k
    history = history or History()
    monitored = _watched(selection, options, earlier)
    spectrum = train.of_every_row(statistics, chosen.spectrum, max(k, monitored))
    watched = train.project(statistics, spectrum, monitored)
    before = None
    if earlier:
        weight = earlier.sufficient.covariance.rows
        before = Earlier(earlier.model.monitor, earlier.calibration, weight)
    monitor, calibration = calibrate(statistics, spectrum, watched, options, history, before)

    center, scale = np.nan_to_num(scaler.constants), np.ones(len(scaler.columns))
    numbers = slice(scaler.numbers)
    center[scaler.source[numbers]] = statistics.center[numbers]
    scale[scaler.source[numbers]] = statistics.scale[numbers]
    if chosen.supervision:
        projection, parts = project_supervised(statistics, chosen.supervision, k, options)
        kept, explained = parts.sum(axis=1), parts.sum(axis=0)
    else:
        projection = train.project(statistics, spectrum, k, options)
        kept, explained = np.square(projection.axes) @ projection.variances, None
    model = Model(
        statistics.inputs, scaler, center, scale, statistics.factor_model, projection, monitor
    )
    if history.with_upsets and not earlier:
        learned = statistics.sample.table_rows
        baseline = with_upsets(model, calibration.baseline, history.with_upsets, learned)
        calibration = replace(calibration, baseline=baseline)

    missing = scaler.by_column(statistics.missing)
    missing[~scaler.used & np.isnan(scaler.constants)] = statistics.sample.table_rows
    return Fit(
        model=model,
        options=options,
        selection=selection.representing(kept, statistics.variances, scaler),
        calibration=calibration,
        sufficient=train.sufficient(statistics, spectrum, k, chosen.supervision),
        rows=statistics.sample.table_rows
        + history.rows_left_out
        + (earlier.rows if earlier else 0),
        eigenvalues=spectrum.values,
        total_variance=float(statistics.variances.sum()),
        solver=solver_for(statistics.covariance),
        tamed=scaler.by_column(statistics.gross),
        missing=missing,
        gross_rows=statistics.gross_rows,
        gross_row_count=statistics.gross_row_count,
        periods=history.periods,
        explained=explained,
    )


def fit(
    table: Table,
    inputs: InputSchema,
    options: FitOptions,
    groups: Array | None = None,
    target: Target | None = None,
    plan: RowPlan | None = None,
) -> Fit:
    statistics, history = summarize_history(table, inputs, options, groups, target, plan)
    return fit_model(statistics, choose_k(statistics, options), options, history)


@cores_from_blas()
def update(
    fit: Fit,
    table: Table,
    forget: float = 0.0,
    target: Target | None = None,
    plan: RowPlan | None = None,
) -> Fit:
    """The columns in use and k stay. Scales, components and limits follow the rows.

    `forget` is the share of the earlier rows' weight that is dropped first.
    """
    if not 0 <= forget < 1:
        raise ConfigError(f"forget is {forget!r}; expected a share from 0 up to, but not, 1.")
    k = fit.model.n_components
    # Enough weight is always kept for k components to exist, however few the new rows are.
    prior = fit.sufficient.weighted(
        max(1 - forget, min(1, (k + 2) / fit.sufficient.covariance.rows))
    )
    if (supervision := prior.supervision) and not supervision.moments:
        raise ConfigError("A supervised model this wide cannot be updated. Train on all the rows.")
    if supervision and not target:
        target = Target.unlabelled(supervision.extension, table.shape[0])
    statistics, history = summarize_history(
        table, fit.model.inputs, fit.options, None, target, plan, prior
    )
    spectrum = train.principal_components(
        statistics, max(k, _watched(fit.selection, fit.options, fit)) + train.SPARE_COMPONENTS
    )
    selection = replace(fit.selection, reason=f"k = {k}: an update keeps the model's count.")
    chosen = Chosen(selection, spectrum, supervision and continued(supervision, statistics))
    return fit_model(statistics, chosen, fit.options, history, replace(fit, sufficient=prior))


def _watched(selection: Selection, options: FitOptions, earlier: Fit | None) -> int:
    """T2 and Q split a row into what the columns share and the rest, unless k was set otherwise."""
    if earlier:
        return len(earlier.model.monitor.projection.variances)
    if selection.target:
        return selection.shared or 1
    if options.n_components in ("cv", "all"):
        return min(selection.shared or MOST_FACTORS, selection.k)
    return selection.k
