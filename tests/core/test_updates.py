import numpy as np
import pytest
from numpy.testing import assert_allclose

from rankfold import Reducer
from simulated import Source, angle

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("scaling", ["robust", "standard", "none"])
@pytest.mark.parametrize(("rows", "columns", "gaps"), [(500, 20, 0), (500, 20, 0.05), (60, 90, 0)])
def test_twenty_updates_match_one_fit(scaling, rows, columns, gaps):
    source = Source(columns)
    batches = [source(rows, gaps) for _ in range(21)]
    reducer = Reducer(scaling=scaling)
    for batch in batches:
        reducer.partial_fit(batch)
    whole = Reducer(scaling=scaling).fit(np.vstack(batches))
    assert reducer.n_components_ == whole.n_components_
    assert angle(reducer.components_, whole.components_) < 1e-2
    assert 0.003 < reducer.diagnose(source(10_000)).alarm.mean() < 0.02
    assert not reducer.drift(source(2000)).drifted


def test_updates_of_one_row_are_exact():
    table = Source(8, 2)(130)
    reducer = Reducer(2, scaling="standard").fit(table[:100])
    for row in table[100:]:
        reducer.partial_fit(row[None])
    whole = Reducer(2, scaling="standard").fit(table)
    assert angle(reducer.components_, whole.components_) < 1e-9
    assert_allclose(reducer.explained_variance_.sum(), whole.explained_variance_.sum())


def test_an_update_keeps_the_axes_where_eigenvalues_nearly_tie():
    rng = np.random.default_rng(0)

    def table():
        return np.repeat(rng.normal(size=(400, 3)), 5, axis=1) + 0.3 * rng.normal(size=(400, 15))

    reducer, probe = Reducer().fit(table()), table()
    before = reducer.transform(probe)
    for _ in range(5):
        after = reducer.partial_fit(table()).transform(probe)
        assert np.corrcoef(before.T, after.T).diagonal(3).min() > 0.99


def test_a_table_too_wide_for_a_matrix_is_updated_from_its_components():
    source = Source(2200)
    batches = [source(150) for _ in range(4)]
    reducer = Reducer(scaling="standard")
    for batch in batches:
        reducer.partial_fit(batch)
    whole = Reducer(scaling="standard").fit(np.vstack(batches))
    assert angle(reducer.components_, whole.components_) < 1e-2


def test_forgetting_follows_a_turning_subspace():
    source = Source(30, 2, noise=0.2)
    start, end = source.loadings, source.rng.normal(size=(2, 30))
    forgetful, faithful = Reducer(forget=0.7), Reducer()
    for turn in np.linspace(0, np.pi / 2, 21):
        source.loadings = np.cos(turn) * start + np.sin(turn) * end
        batch = source(500)
        forgetful.partial_fit(batch)
        faithful.partial_fit(batch)
    assert angle(forgetful.components_ * forgetful.scale_, end) < 0.1
    assert angle(faithful.components_ * faithful.scale_, end) > 0.5


def test_rows_are_no_drift_once_an_update_has_replaced_the_components():
    source, rng = Source(6, 2), np.random.default_rng(0)
    first, later = source(3000), source(3000)
    far = rng.lognormal(0, 1.5, 3000)  # which drift clips, and a fit does not
    later[:, :2] += np.column_stack([far, np.minimum(far, 3)])
    reducer = Reducer(3, scaling="standard").fit(first).partial_fit(later)
    turn = next(each for each in reducer.drift(later).signals if each.name == "rotation")
    assert not turn.drifted
