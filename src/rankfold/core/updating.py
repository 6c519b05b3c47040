"""A new fit from an earlier one's summaries and new rows alone."""

from dataclasses import replace

from rankfold.core.chunks import Table
from rankfold.core.cross_validation import cross_validate
from rankfold.core.dependence import correlation_weights
from rankfold.core.measuring import draw_for_fit, measure
from rankfold.core.scaling import Scaled, center_and_scale
from rankfold.core.selection import with_representation
from rankfold.core.survey import Survey
from rankfold.core.training import Fit, assemble
from rankfold.errors import ConfigError, DataError


def update(fit: Fit, table: Table, forget: float = 0.0) -> Fit:
    """The columns, k and what counts as a gross cell stay. Everything else follows the rows.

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
    earlier = summary * kept

    as_matrix = memory.moments is not None
    sample = draw_for_fit(table, as_matrix, options.random_state)
    edges = memory.ranks.edges if memory.ranks else None
    measured = measure(
        table, sample, model.units, model.clip, options, as_matrix, None, edges, earlier
    )
    ranks = None
    if memory.ranks and measured.tally.ranks:
        ranks = memory.ranks * kept + measured.tally.ranks
    found = Survey(model.units, model.constants, memory.flat, fit.left_out)
    quartiles = ranks.quartiles() if ranks else None
    center, spread = center_and_scale(options.scaling, found, measured.whole, quartiles)
    scaled = Scaled(found, model.clip, measured, center, spread, ranks)

    weights, depth = correlation_weights(measured.folds.whole), measured.correlations[1]
    gaussians = cross_validate(measured.folds, weights, 1, depth, options.random_state).gaussians
    k = model.n_components
    selection = replace(fit.selection, reason=f"k = {k}: an update keeps the model's count.")
    share = 1 - earlier.rows / measured.whole.rows
    selection = with_representation(selection, scaled)
    return assemble(scaled, selection, options, gaussians, model.limits.spike, (fit, share))
