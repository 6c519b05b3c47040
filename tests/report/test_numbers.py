from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rankfold.core.model.monitor import Setup
from rankfold.report import carried, listings, write_training
from rankfold.report.columns import normal_bands, spectrum_of, strongest
from rankfold.report.course import Course
from rankfold.report.figures import batch, chart, control, loadings, selection
from report_facts import checked_of, planted, scoring_of, training_of

ROWS = np.arange(60)


def table_with(columns):
    return checked_of(planted(60, 2), carried=columns).dataset


def colourings(**columns):
    return list(carried.colourings(table_with(columns), ROWS))


def course(cells):
    return Course.of(table_with({"when": cells}), Setup(), ROWS)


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
    cells = np.transpose(list(loadings.heat_map(facts.fit.model, None).rows.values()))
    np.testing.assert_allclose(np.abs(cells), np.abs(correlations), atol=1e-3)
    bars = loadings.per_component(facts, None)[0].bars
    order = np.argsort(-np.abs(vectors[:, 0]))
    assert [bar.name for bar in bars] == [f"x{at}" for at in order]
    assert [abs(bar.value) for bar in bars] == pytest.approx(np.abs(vectors[order, 0]), abs=1e-3)


def test_every_rule_is_given_with_its_k():
    fit = training_of(planted(300, 40)).fit
    key = selection.cross_validation(fit).key
    assert [int(count) for count in key.values()] == list(fit.selection.rules.values())


def test_the_table_of_columns_has_each_one_with_its_role_and_its_figures():
    values = planted(400, 5) + 100
    values[:, 4], values[:7, 1], values[9, 2] = 120.4, np.nan, 1e6
    facts = training_of(values, carried={"lot": ["a", "b"] * 200})
    table = listings.all_columns(facts)
    rows = {name: cells for name, *cells in table["rows"]}
    assert rows["x4"][:2] == ["not used: constant", "120.4"]
    assert rows["lot"][0].startswith("not used: carried")
    assert (rows["x1"][3], rows["x2"][4]) == ("7", "1")
    low, median, high = np.quantile(values[:, 0], [0.25, 0.5, 0.75])
    assert float(rows["x0"][1]) == pytest.approx(median, abs=0.06 * (high - low))
    assert float(rows["x0"][2]) == pytest.approx(high - low, rel=0.02)
    assert [order[0] for order in table["orders"][1:]] == [1, 2]


def test_a_normal_band_holds_nine_training_values_in_ten():
    values = np.exp(planted(5000, 4) / 2)
    low, high = normal_bands(training_of(values).fit.model).T
    inside = ((values >= low) & (values <= high)).mean(axis=0)
    assert ((inside > 0.89) & (inside < 0.97)).all()


def test_rounding_never_hides_a_fault():
    values = planted(500, 6) / 1000 + 50
    later = values[:100].copy()
    later[40, 2] = 50.04
    name, value, normal = listings.worst_rows(scoring_of(training_of(values), later))[0].causes[0]
    assert (name, value) == ("x2", "50.04")
    assert 50 < float(normal.removeprefix("normally up to ")) < 50.01


@pytest.mark.parametrize("rows", [1_000, 20_000])
def test_an_outage_is_a_gap_and_the_blamed_column_is_drawn_whole(rows):
    values = planted(rows, 8, seed=1)
    values[300:700], values[800:, 3] = np.nan, values[800:, 3] + 6
    charts = control.BatchCharts(scoring_of(training_of(planted(2000, 8)), values))
    line, *_, outage = charts.alarms()[0].data
    assert not any(y for x, y in zip(line["x"], line["y"], strict=True) if 300 < x <= 700)
    assert (outage["name"], outage["x"][0], outage["x"][2]) == ("no data", 301, 701)
    blamed = charts.blamed_columns()[0]
    drawn = np.array(blamed.data[1]["y"], dtype=float)
    assert blamed.title == "x3"
    assert np.nanmax(drawn) == pytest.approx(np.nanmax(values[:, 3]))
    assert np.nanmin(drawn) == pytest.approx(np.nanmin(values[:, 3]))


def test_a_bar_of_drift_measures_the_signal_that_it_names():
    values = planted(1000, 8, seed=1) + np.eye(8)[3] * 5
    facts = scoring_of(training_of(planted(2000, 8)), values)
    bar, found = batch.column_drift(facts).bars[0], facts.drift.columns[0]
    assert (bar.name, bar.value) == ("x3: change of level", found.value / found.limit)


def test_rows_have_the_inputs_numbers_after_a_quarantine():
    values = planted(200, 6, seed=1)
    values[150, 2] = 99
    training = training_of(planted(500, 6))
    facts = scoring_of(training, np.delete(values, [3, 4], axis=0))
    dataset = checked_of(values, layout=training.checked.dataset.layout).dataset
    checked = replace(facts.checked, dataset=dataset.without(np.array([3, 4])))
    facts = replace(facts, checked=checked)
    assert listings.worst_rows(facts)[0].number == 151
    line = control.BatchCharts(facts).alarms()[0].data[0]
    assert line["x"][np.argmax(line["y"])] == 151


def test_a_spectrum_needs_both_ordered_names_and_smooth_loadings():
    wavelengths = [f"NIR.{900 + 2 * at} nm" for at in range(60)]
    found = spectrum_of(training_of(spectra(), wavelengths).fit.model)
    assert found.places.tolist() == list(range(900, 1020, 2))

    assert spectrum_of(training_of(planted(80, 60), wavelengths).fit.model) is None
    shuffled = np.random.default_rng(0).permutation(wavelengths).tolist()
    assert spectrum_of(training_of(spectra(), shuffled).fit.model) is None


@pytest.mark.slow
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
    names, days = (
        [f"customer {at}" for at in ROWS],
        np.datetime64("2024-01-01") + ROWS.astype("m8[D]"),
    )
    assert colourings(name=names, account=ROWS * 37 % 61 + 1000, day=days) == []
    assert colourings(octane=[str(80 + at % 17 / 2) for at in ROWS])[0].values[1] == 80.5
    (groups,) = colourings(name=names, grade=pd.array([10, 9, None] * 20))
    assert {name: rows.sum() for name, rows in groups.members.items()} == {
        "9": 20,
        "10": 20,
        "(empty)": 20,
    }


def test_rare_groups_are_pooled():
    members = colourings(site=[f"s{at % 15}" for at in ROWS])[0].members
    assert len(members) == carried.MOST_GROUPS
    assert (sum(members.values()) == 1).all()


def test_time_is_the_axis_where_it_is_in_order_and_its_zone_is_named():
    times = pd.date_range("2024-03-01", periods=60, freq="h")
    assert course(times).at([25]) == ["2024-03-02T01:00:00"]
    assert course(times).axis["title"]["text"] == "time"
    assert course(times[::-1].astype(str).tolist()).at([0]) == ["2024-03-03T11:00:00"]
    assert course([*times[:9].astype(str), None, *times[10:].astype(str)]).axis["type"] == "date"
    assert course(times[np.random.default_rng(0).permutation(60)]).at([25]) == [26]
    assert course(np.roll(times, 5)).at([25]) == [26]
    assert course(times.strftime("%d/%m/%Y %H:%M").tolist()).at([25]) == ["2024-03-02T01:00:00"]
    assert course(1_700_000_000 + ROWS).at([25]) == [26]
    zoned = course(times.tz_localize("Asia/Seoul"))
    assert (zoned.at([9]), zoned.axis["title"]["text"]) == (
        ["2024-03-01T09:00:00"],
        "time (Asia/Seoul)",
    )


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
