"""From a table and its sample to the moments of each fold."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

from rankfold.core.fit.folds import FoldPlan, Redundancy, plan_folds
from rankfold.core.fit.imputation import learn_filler
from rankfold.core.fit.options import FitOptions
from rankfold.core.fit.outliers import tame
from rankfold.core.fit.summing import (
    Cleaner,
    Folds,
    MatrixFolds,
    RowFolds,
    Streamed,
    Tally,
    moments_by_fold,
    tally_chunk,
)
from rankfold.core.model.cells import Array
from rankfold.core.model.scaler import Units
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.covariance import (
    MATRIX_COLUMNS,
    Covariance,
    Earlier,
    LowRank,
    Moments,
    pool,
)
from rankfold.core.stats.eigen import Spectrum
from rankfold.core.stats.factor_analysis import correlation_spectrum
from rankfold.core.stats.sampling import Sample, draw
from rankfold.errors import DataError


@dataclass(frozen=True)
class Measured:
    """The moments of a table's tamed deviations."""

    sample: Sample
    units: Units
    plan: FoldPlan
    redundancy: Redundancy
    tally: Tally
    folds: Folds
    whole: Covariance
    """Of every row. The folds hold only the sample's, for a wide table that is not in memory."""
    seed: int

    @cached_property
    def correlations(self) -> tuple[Spectrum, int]:
        return correlation_spectrum(self.folds.whole, float(self.observed_share.mean()), self.seed)

    @cached_property
    def observed_share(self) -> Array:
        result: Array = 1 - self.tally.missing / self.sample.table_rows
        return result


def draw_for_fit(table: Table, as_matrix: bool, seed: int) -> Sample:
    """Without a matrix the folds are made of rows, so as many are drawn as memory allows."""
    rows, width = table.shape
    if as_matrix:
        return draw(table, seed)
    # The rows are held about four times over: as read, as deviations, and split into folds.
    affordable = max(table.memory // (4 * 8 * width), min(width, MATRIX_COLUMNS) // 4)
    return draw(table, seed, rows if table.resident is not None else affordable)


def measure(
    table: Table,
    sample: Sample,
    units: Units,
    clip: float,
    options: FitOptions,
    as_matrix: bool,
    groups: Array | None = None,
    edges: Array | None = None,
    earlier: Earlier | None = None,
) -> Measured:
    plan, redundancy, labels = plan_folds(sample, units, options.folds, groups)
    sample = replace(sample, groups=labels)
    tamed = tame(sample.values, units, clip)
    if not tamed.kept.any():
        raise DataError("Every row is empty or made of gross errors; there is nothing to learn.")
    filler = learn_filler(tamed, as_matrix, earlier, options.random_state)
    cleaner = Cleaner(units, clip, filler)
    sampled_folds = plan.of(sample.positions[tamed.kept])

    if sample.is_whole:
        tally = Tally.of(tamed, 0)
        if as_matrix:
            tally.moments = moments_by_fold(tamed.deviations, sampled_folds)
    else:
        summarise = partial(tally_chunk, cleaner, plan if as_matrix else None, edges)
        tally = table.map_merge(summarise, Tally.absorb, "Summing")

    folds: Folds
    if as_matrix:
        assert not isinstance(earlier, LowRank)
        by_fold: dict[int, Moments] = {
            fold: filler.restored(moments) for fold, moments in tally.moments.items()
        }
        tally.moments = {}
        folds = MatrixFolds(by_fold, earlier)
    else:
        folds = RowFolds(tamed.deviations, sampled_folds, filler.unseen, earlier)
    complete = as_matrix or sample.is_whole
    whole = folds.whole if complete else pool(earlier, Streamed(table, cleaner, tally))
    return Measured(sample, units, plan, redundancy, tally, folds, whole, options.random_state)
