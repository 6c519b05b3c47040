"""The first step of a fit, and the only one that reads the table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rankfold.core.fit.options import FitOptions, Scaling
from rankfold.core.fit.outliers import CLIP
from rankfold.core.fit.scaling import IQR_IN_DEVIATIONS, MEDIAN_IN_DEVIATIONS, Survey, survey
from rankfold.core.fit.summarize import Measured, draw_for_fit, measure
from rankfold.core.model.cells import Array
from rankfold.core.model.scaler import NO_CLIP
from rankfold.core.selection.shared_rank import Structure, find_structure
from rankfold.core.stats.chunks import MOST_COLUMNS, Table
from rankfold.core.stats.covariance import MATRIX_COLUMNS, Covariance
from rankfold.core.stats.eigen import Spectrum, decompose
from rankfold.core.stats.quantile_sketch import Outline
from rankfold.core.stats.quantiles import (
    QUARTILES,
    SortedColumns,
    edges_near_quartiles,
    exact_quartiles,
    streamed_quartiles,
)
from rankfold.core.stats.sampling import Sample
from rankfold.errors import DataError


@dataclass(frozen=True)
class Scaled:
    survey: Survey
    clip: float
    measured: Measured
    center: Array
    """Per used column, as is `scale`."""
    scale: Array
    outline: Outline
    _spectra: list[Spectrum] = field(default_factory=list)

    @property
    def sample(self) -> Sample:
        return self.measured.sample

    @cached_property
    def weights(self) -> Array:
        """From deviations to scaled values."""
        result: Array = self.survey.units.unit / self.scale
        return result

    @cached_property
    def variances(self) -> Array:
        result: Array = self.measured.whole.variances * self.weights**2
        return result

    @cached_property
    def structure(self) -> Structure:
        return find_structure(self.measured)

    def spectrum(self, count: int) -> Spectrum:
        """At least `count` principal components. They are found once for all steps."""
        if not self._spectra or self._spectra[0].vectors.shape[1] < count:
            whole, seed = self.measured.folds.whole, self.measured.seed
            self._spectra[:] = [decompose(whole, self.weights, count, seed)]
        return self._spectra[0]


def scale(
    table: Table, columns: Sequence[str], options: FitOptions, groups: Array | None = None
) -> Scaled:
    """Rows with the same label in `groups` are held out together."""
    rows, width = table.shape
    if rows < 2:
        raise DataError(f"The table has {rows} sample(s); at least 2 rows are needed.")
    if width > MOST_COLUMNS:
        raise DataError(
            f"The table has {width:,} columns; the limit is {MOST_COLUMNS:,}. "
            "If its samples are in columns, transpose it."
        )
    if groups is not None and len(groups) != rows:
        raise DataError(f"There are {len(groups)} group labels for {rows} rows; expected one each.")
    as_matrix = width <= min(rows, MATRIX_COLUMNS)
    sample = draw_for_fit(table, as_matrix, options.random_state)
    ordered = SortedColumns.of(sample.values)
    found = survey(table, sample, ordered, columns)
    outline, edges = outline_of(ordered, sample), counting_edges(ordered, sample, options)
    robust = options.scaling == "robust"
    quartiles = ordered.quantiles(QUARTILES) if robust else None
    del ordered  # as large as the sample

    clip = CLIP if robust else NO_CLIP
    measured = measure(table, sample, found.units, clip, options, as_matrix, groups, edges)
    if robust and not sample.is_whole:
        quartiles = table_quartiles(table, measured)
        outline = outline.through(quartiles)
    center, spread = center_and_scale(options.scaling, found, measured.whole, quartiles)
    return Scaled(found, clip, measured, center, spread, outline)


def outline_of(ordered: SortedColumns, sample: Sample) -> Outline:
    return Outline.of(ordered, sample.table_rows, len(sample.positions))


def counting_edges(ordered: SortedColumns, sample: Sample, options: FitOptions) -> Array | None:
    """Edges to count ranks at, if the quartiles are needed and the table is not in memory."""
    if options.scaling != "robust" or sample.extent is None or sample.is_whole:
        return None
    return edges_near_quartiles(ordered, sample.extent)


def table_quartiles(table: Table, measured: Measured) -> Array:
    if measured.tally.ranks:
        return streamed_quartiles(table, measured.tally.ranks)
    return exact_quartiles(table.resident, table.engine)


def center_and_scale(
    scaling: Scaling, found: Survey, whole: Covariance, quartiles: Array | None
) -> tuple[Array, Array]:
    units = found.units
    deviation = np.sqrt(whole.variances)
    if quartiles is None:
        mean = units.median + whole.mean * units.unit
        return mean, deviation * units.unit if scaling == "standard" else np.ones(len(mean))
    first, median, third = quartiles[:, units.used]
    # Where the IQR says nothing, the standard deviation stands in for it. The floor keeps a
    # column that seldom moves from being blown up: its usual move is at most four deviations.
    stand_in = IQR_IN_DEVIATIONS * units.unit * np.maximum(deviation, MEDIAN_IN_DEVIATIONS / 4)
    return median, np.where(found.flat | (third - first < stand_in / 10), stand_in, third - first)
