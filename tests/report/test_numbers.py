import numpy as np
import pandas as pd
import pytest

from rankfold.report import carried, write_training
from rankfold.report.columns import spectrum_of, strongest
from rankfold.report.figures import chart, loadings, selection
from report_facts import checked_of, planted, training_of

ROWS = np.arange(60)


def table_with(columns):
    return checked_of(planted(60, 2), carried=columns).dataset


def colouring(**columns):
    return carried.colouring(table_with(columns), ROWS)


def timeline(cells):
    return carried.timeline(table_with({"when": cells}), ROWS)


def spectra(rows=80, columns=60):
    bumps = np.exp(-np.square((np.arange(columns) - np.array([[10], [30], [45]])) / 8))
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 3)) @ bumps + 0.001 * rng.normal(size=(rows, columns))


def test_figures_show_what_a_plain_eigendecomposition_gives():
    values = planted(400, 6)
    facts = training_of(values, scaling="standard", n_components=2)
    eigenvalues, vectors = np.linalg.eigh(np.corrcoef(values.T))
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1][:, :2]
    scores = (values - values.mean(axis=0)) / values.std(axis=0) @ vectors
    correlations = np.corrcoef(scores.T, values.T)[:2, 2:]

    kept, dropped, cumulative = selection.scree(facts.fit).data
    np.testing.assert_allclose(kept["y"] + dropped["y"], eigenvalues / 6, rtol=1e-3)
    np.testing.assert_allclose(cumulative["y"], np.cumsum(eigenvalues) / 6, rtol=1e-3)
    (cells,) = loadings.heat_map(facts.fit.model, None).data
    np.testing.assert_allclose(np.abs(cells["z"]), np.abs(correlations), atol=1e-3)
    bars = loadings.per_component(facts, None)[0]
    order = np.argsort(-np.abs(vectors[:, 0]))
    assert bars.layout["yaxis"]["ticktext"] == [f"x{at}" for at in order]
    np.testing.assert_allclose(np.abs(bars.data[0]["x"]), np.abs(vectors[order, 0]), atol=1e-3)


def test_every_rule_is_marked_with_its_k():
    fit = training_of(planted(300, 40)).fit
    marks = selection.cross_validation(fit).data[-1]
    assert [int(text) for text in marks["text"]] == list(fit.selection.rules.values())


def test_a_spectrum_needs_both_ordered_names_and_smooth_loadings():
    wavelengths = [f"NIR.{900 + 2 * at} nm" for at in range(60)]
    found = spectrum_of(training_of(spectra(), wavelengths).fit.model)
    assert found.places.tolist() == list(range(900, 1020, 2))

    assert spectrum_of(training_of(planted(80, 60), wavelengths).fit.model) is None
    shuffled = np.random.default_rng(0).permutation(wavelengths).tolist()
    assert spectrum_of(training_of(spectra(), shuffled).fit.model) is None


def test_a_long_spectrum_with_long_names_keeps_the_page_small(tmp_path):
    walks = np.random.default_rng(0).normal(size=(40, 2000)).cumsum(axis=1)
    names = [f"근적외선 분광기 반응기 출구 흡광도 측정값 {at} nm" for at in range(2000)]
    facts = training_of(walks, names, n_components=20)
    write_training(facts, tmp_path / "report.html")
    assert spectrum_of(facts.fit.model)
    assert (tmp_path / "report.html").stat().st_size < 4_500_000


def test_each_component_gets_its_share_of_the_columns_shown():
    model = training_of(planted(100, 6)).fit.model
    weights = np.array([[9, 8, 7, 6, 0, 0], [0, 0, 0, 0, -2, 1.0]])
    assert strongest(model, weights, 3).tolist() == [0, 4, 1]


def test_rows_are_coloured_by_a_class_or_a_measure_and_never_by_an_identifier():
    names, days = [f"customer {at}" for at in ROWS], np.datetime64("2024-01-01") + ROWS
    assert colouring(name=names, account=ROWS * 37 % 61 + 1000).column == "row number"
    assert colouring(name=names, day=days).column == "day"
    assert colouring(day=days, octane=[str(80 + at % 17 / 2) for at in ROWS]).values[1] == 80.5
    groups = colouring(name=names, grade=pd.array([10, 9, None] * 20))
    assert {name: rows.sum() for name, rows in groups.members.items()} == {
        "9": 20,
        "10": 20,
        "(empty)": 20,
    }


def test_rare_groups_are_pooled():
    members = colouring(site=[f"s{at % 15}" for at in ROWS]).members
    assert len(members) == carried.MOST_GROUPS
    assert (sum(members.values()) == 1).all()


def test_time_is_the_axis_only_where_it_is_unambiguous_and_in_order():
    times = pd.date_range("2024-03-01", periods=60, freq="h")
    assert timeline(times).values[25] == np.datetime64("2024-03-02T01:00")
    assert timeline(times[::-1].astype(str).tolist())
    assert timeline(np.roll(times, 5)) is None
    assert timeline([*times[:-1].astype(str), None]) is None
    assert timeline(times.strftime("%d/%m/%Y %H:%M").tolist()) is None


def test_labels_follow_the_order_of_the_rows_asked_for():
    origin = table_with({"lot": [f"lot {at}" for at in ROWS]})
    assert carried.labels(origin, np.array([7, 50, 2])) == {"lot": ["lot 7", "lot 50", "lot 2"]}


@pytest.mark.parametrize("spike", [30, 1e12])
def test_an_axis_holds_the_spike_the_ordinary_rows_and_the_limit(spike):
    axis = chart.statistic_axis("T²", np.array([0.5, 1, 2, 3, spike, np.nan]), limit=11)
    low, high = 10.0 ** np.array(axis["range"]) if axis.get("type") == "log" else axis["range"]
    assert low <= 0.5
    assert high >= spike
    assert (axis.get("type") == "log") == (spike > 100)
