"""A new fit from an earlier one's summaries and new rows alone."""

from dataclasses import replace

from rankfold.core.fit.scaling import Survey, refreshed_units
from rankfold.core.fit.summarize import draw_for_fit, measure
from rankfold.core.scaling import (
    Scaled,
    center_and_scale,
    counting_edges,
    outline_of,
    table_quartiles,
)
from rankfold.core.selection.cross_validation import cross_validate
from rankfold.core.selection.rules import with_representation
from rankfold.core.stats.chunks import Table
from rankfold.core.stats.factor_analysis import correlation_weights
from rankfold.core.stats.quantiles import QUARTILES, SortedColumns
from rankfold.core.training import Fit, assemble
from rankfold.errors import ConfigError, DataError


def update(fit: Fit, table: Table, forget: float = 0.0) -> Fit:
    """The columns in use and k stay. Scales, components and limits follow the rows.

    `forget` is the share of the earlier rows' weight that is dropped first.
    """
    if not 0 <= forget < 1:
        raise ConfigError(f"forget is {forget!r}; expected a share from 0 up to, but not, 1.")
    if not table.shape[0]:
        raise DataError("The table has no rows to update the model with.")
    model, memory, options = fit.model, fit.memory, fit.options
    summary = memory.moments or memory.low_rank
    assert summary is not None
    # Enough weight is always kept for k components to exist, however few the new rows are.
    kept = max(1 - forget, min(1, (model.n_components + 2) / summary.rows))

    as_matrix = memory.moments is not None
    sample = draw_for_fit(table, as_matrix, options.random_state)
    ordered = SortedColumns.of(sample.values)
    outline, edges = outline_of(ordered, sample), counting_edges(ordered, sample, options)
    units = refreshed_units(model.units, memory.flat, memory.outline.mixed(outline, kept))
    factor, offset = model.units.unit / units.unit, (model.units.median - units.median) / units.unit
    earlier = summary.converted(factor, offset) * kept
    measured = measure(table, sample, units, model.clip, options, as_matrix, None, edges, earlier)

    robust = options.scaling == "robust"
    if robust and not sample.is_whole:
        outline = outline.through(table_quartiles(table, measured))
    outline = memory.outline.mixed(outline, kept)
    found = Survey(units, model.constants, memory.flat, fit.left_out)
    quartiles = outline.quantiles(QUARTILES) if robust else None
    center, spread = center_and_scale(options.scaling, found, measured.whole, quartiles)
    scaled = Scaled(found, model.clip, measured, center, spread, outline)

    weights, depth = correlation_weights(measured.folds.whole), measured.correlations[1]
    gaussians = cross_validate(measured, weights, 1, depth).gaussians
    reason = f"k = {model.n_components}: an update keeps the model's count."
    selection = with_representation(replace(fit.selection, reason=reason), scaled)
    columns = fit.baseline.columns.converted(factor, offset)
    before = replace(fit, baseline=replace(fit.baseline, columns=columns))
    share = 1 - earlier.rows / measured.whole.rows
    return assemble(scaled, selection, options, gaussians, model.limits.spike, (before, share))
