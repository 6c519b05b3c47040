"""Run sampled rows through models that never saw them, to learn what normal new rows look like."""

import numpy as np

from rankfold.core.fit.summarize import Measured
from rankfold.core.fit.summing import Split
from rankfold.core.model.cells import Array, Matrix, locate, row_blocks, stored
from rankfold.core.model.factor_model import Gaussian
from rankfold.core.model.model import as_if_complete, complete
from rankfold.core.model.projection import Projection
from rankfold.core.model.scaler import NO_CLIP, Units
from rankfold.core.monitoring.baseline import Baseline, ColumnBaseline, Readings
from rankfold.core.monitoring.limits import HeldOut, t2_inflation
from rankfold.core.stats.factor_analysis import fresh_row_inflation
from rankfold.core.stats.sampling import spread_positions

_MOST_ROWS = 20_000
_SPIKED_ROW_SHARE = 0.05
_READ_CELLS = (200_000, 4_000_000)
READ_ROWS = 1_000


def held_out_statistics(
    measured: Measured,
    gaussians: dict[int, Gaussian],
    units: Units,
    projection: Projection,
    spike: float,
) -> HeldOut:
    sample = measured.sample
    chosen = spread_positions(len(sample.positions), min(len(sample.positions), _MOST_ROWS))
    folds = measured.plan.of(sample.positions[chosen])
    parts = []
    for split in measured.folds.projected(projection.axes * projection.weights[:, None]).splits():
        values = sample.values[chosen[folds == split.fold]]
        whitening = _whitening(split, projection)
        parts += [
            _statistics(
                values[rows], split, gaussians[split.fold], units, projection, whitening, spike
            )
            for rows in row_blocks(values, 200_000, 128)
        ]
    t2, q, distance, spikes = np.hstack(parts)
    usable = ~np.isnan(distance)
    rows, k = measured.whole.rows, len(projection.variances)
    # The axes were fitted to these rows, so their residuals are too small by a known factor.
    q *= (rows + k + 1) / max(rows - k - 1, 1)
    return HeldOut(t2[usable], q[usable], distance[usable], float(np.mean(spikes > 0)))


def _whitening(split: Split, projection: Projection) -> tuple[Array, Array]:
    """The mean of the scores, and the matrix that whitens them, from the training rows alone."""
    shift = split.training.mean - (projection.mean * projection.weights) @ projection.axes
    inverse = np.diag(projection.inverse_deviations)
    if split.training.rows < 2 * len(projection.axes):
        # With few rows the axes lean towards the held-out ones, which would then look extreme.
        return shift, inverse
    covariance = inverse @ split.training.times(inverse)
    root = np.linalg.cholesky(covariance + 1e-6 * np.eye(len(covariance)))
    return shift, inverse @ np.linalg.inv(root).T


def _statistics(
    values: Matrix,
    split: Split,
    gaussian: Gaussian,
    units: Units,
    projection: Projection,
    whitening: tuple[Array, Array],
    spike: float,
) -> Array:
    """(4, rows): T2, Q, distance and the count of spikes. Spikes are taken for gaps."""
    deviations = units.deviations(values)
    count, width = deviations.shape
    unusual = units.beyond(deviations, spike)
    rows, columns = locate(deviations, unusual)
    is_spike = units.in_tails(stored(deviations)[unusual], columns) > spike
    stored(deviations)[unusual[is_spike]] = np.nan
    spikes = np.bincount(rows[is_spike], minlength=count)
    gaps = complete(deviations, unusual, NO_CLIP, gaussian)

    scores = projection.scores(deviations)
    t2 = np.square((scores - whitening[0]) @ whitening[1]).sum(axis=1)
    t2 /= t2_inflation(split.training.rows, scores.shape[1])
    distance = as_if_complete(gaussian.distances(deviations), gaps, width)
    distance /= fresh_row_inflation(split.training.rows, gaussian.factors.shape[1], width)
    distance[(gaps == width) | (spikes >= max(2, _SPIKED_ROW_SHARE * width))] = np.nan
    return np.stack([t2, projection.q(deviations, scores), distance, spikes])


def rows_to_read(rows: int, columns: int, cells: int = _READ_CELLS[0]) -> Array:
    """Positions of the rows that drift looks at cell by cell."""
    size = min(max(cells // columns, READ_ROWS), max(_READ_CELLS[1] // columns, 50))
    return spread_positions(rows, min(rows, size))


def drift_baseline(
    measured: Measured,
    gaussians: dict[int, Gaussian],
    units: Units,
    alarm_rate: float,
    false_alarm_rate: float,
) -> Baseline:
    sample, redundancy = measured.sample, measured.redundancy
    chosen = rows_to_read(len(sample.positions), len(units.columns))
    folds = measured.plan.of(sample.positions[chosen])
    deviation = np.sqrt(np.maximum(measured.whole.variances, 0.01))
    shape = len(chosen), len(deviation)
    readings = Readings(np.zeros(shape), np.zeros(shape), np.ones(shape, bool), np.zeros(shape[0]))
    for fold, gaussian in gaussians.items():
        at = np.flatnonzero(folds == fold)
        part = Readings.of(sample.values[chosen[at]], units, gaussian, deviation)
        readings.deviations[at], readings.surprises[at] = part.deviations, part.surprises
        readings.gaps[at], readings.error[at] = part.gaps, part.error
    return Baseline(
        columns=ColumnBaseline.of(readings, sample.table_rows, redundancy),
        likeness=float(redundancy.likeness.mean()),
        error=float(readings.error.mean()),
        error_deviation=float(readings.error.std()),
        column_deviation=deviation,
        alarm_rate=alarm_rate,
        false_alarm_rate=false_alarm_rate,
        rows=measured.whole.rows,
    )
