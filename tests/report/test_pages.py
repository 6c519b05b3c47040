"""The pages in a real browser, on a desktop and on a phone."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.io import mmwrite
from scipy.sparse import random_array

from rankfold.core.stability.promotion import Decision
from rankfold.registry.records import BatchRecord
from rankfold.report import (
    TimelineFacts,
    self_contained,
    write_scoring,
    write_timeline,
    write_training,
)
from rankfold.validation import Problem, Result
from report_facts import planted, scoring_of, training_of

pytestmark = pytest.mark.slow

DESKTOP, PHONE = 1280, 390
FAULTS = Path(__file__).with_name("faults.js").read_text()
SETTLED = """[...document.querySelectorAll(".plot")].every(
    plot => Math.abs(plot._fullLayout.width - plot.clientWidth) <= 1)"""
AWKWARD = ["온도(℃)", "<b>x</b>", "</script>", "%{x} &amp; $a$", '<a href="b">c</a>', "<!--"]
LONG = [f"line 3 / reactor {unit} jacket / temperature at the outlet (°C)" for unit in "AB"]
MONDAY = datetime(2026, 1, 5, tzinfo=UTC)


@pytest.fixture
def show(visit, tmp_path):
    """Writes a page, and checks what every page must hold at both widths."""

    def checked(write, facts, width=DESKTOP):
        write(facts, path := tmp_path / f"{write.__name__}.html")
        path = self_contained(path, tmp_path / "whole.html")
        assert path.stat().st_size < 5_000_000
        seen = visit(path, width)
        page = seen.page
        assert page.evaluate(FAULTS) == []
        page.set_viewport_size({"width": DESKTOP + PHONE - width, "height": 900})
        page.wait_for_function(f"() => {SETTLED}")
        assert page.evaluate(FAULTS) == []
        assert seen.complaints == []
        assert [url for url in seen.requests if not url.startswith(("data:", "blob:"))] == [
            path.as_uri()
        ]
        assert page.locator("svg a, b:text-is('x'), main a").count() == 0
        return page

    return checked


def figure(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=title)).first


def drawn(page, title, part):
    return figure(page, title).locator(".plot").evaluate(f"plot => plot.{part}")


def tooltip(page, title, mark=".point"):
    figure(page, title).locator(f".cartesianlayer {mark}").last.hover(force=True)
    return figure(page, title).locator(".hovertext").text_content()


def find(page, name):
    page.get_by_role("searchbox", name="Find").fill(name)
    cells = page.locator("#all-columns tbody tr").first.locator("td")
    expect(cells.first).to_be_visible()
    return cells.all_text_contents()


def choose_axes(page, training, across, up):
    for menu, feature in [("Across", across), ("Up", up)]:
        page.get_by_role("combobox", name=menu).select_option(index=feature - 1)
    expect(page.locator("#scores .ytitle")).to_contain_text(f"pc{up} ")
    expected = training.fit.model.transform(training.sample.values)[:, [across - 1, up - 1]]
    x, y = (drawn(page, "Scores", f"data.flatMap(trace => trace.{axis})") for axis in "xy")
    for values, whole in zip([x, y], expected.T, strict=True):
        nearest = np.abs(np.array(values[:50], float)[:, None] - np.nan_to_num(whole)).min(axis=1)
        assert np.nanmax(nearest) < 1e-3 * np.nanmax(np.abs(whole))
    assert page.evaluate(FAULTS) == []


def mixed_table(rows, seed):
    values = planted(rows, len(AWKWARD + LONG), seed=seed)
    return pd.DataFrame(values, columns=AWKWARD + LONG).assign(
        **{"<i>flat</i>": 1.5, "<u>kind</u>": np.resize(AWKWARD, rows)},
        plan=np.where(values[:, 0] > 0, "premium", "basic"),
        churn=np.where(values[:, 1] + values[:, 2] > 0, "yes", "no"),
    )


@pytest.fixture(scope="module")
def mixed():
    facts = training_of(
        mixed_table(300, 0), settings={"categories": True}, target="churn", n_components=4
    )
    problems = tuple(Problem(name, "<b>x</b>", 5, 1, False) for name in AWKWARD)
    dataset = replace(facts.checked.dataset, name="<b>x</b>", notes=AWKWARD)
    checked = replace(facts.checked, dataset=dataset, result=Result(302, problems, 2))
    decision = Decision(False, "it also needs <b>x</b>", 1, (0.99, 0.5, 0.97, 1), 0.2, 0.3, 0.95)
    return replace(facts, version=2, checked=checked, decision=decision)


@pytest.fixture(scope="module")
def faulty(mixed):
    table = mixed_table(120, 1)
    table.loc[60:, "<b>x</b>"] += 9
    history = [
        BatchRecord(name, MONDAY - timedelta(day), 1, 100, day, day == 2)
        for day, name in enumerate(AWKWARD)
    ]
    return replace(scoring_of(mixed, table), history=history)


def test_a_mixed_tables_page_answers_and_keeps_names_as_text(show, mixed):
    page = show(write_training, mixed, PHONE)
    for name in [*AWKWARD, *LONG]:
        assert name in figure(page, "All loadings").inner_text()
    assert find(page, "</SCRIPT>")[:2] == ["</script>", "used"]
    assert find(page, "constant")[:3] == ["<i>flat</i>", "not used: constant", "1.5"]
    assert find(page, "plan")[1].startswith("used as a category")
    assert "premium" in figure(page, "plan").inner_text()
    scores = drawn(page, "predict churn", "data[0].y")
    assert scores == pytest.approx(mixed.fit.selection.target.supervised[: len(scores)], abs=1e-3)

    choose_axes(page, mixed, 3, 1)
    page.get_by_role("combobox", name="Colour").select_option("<u>kind</u>")
    legend = page.locator("#scores .legend button").all_text_contents()
    assert {entry[1:] for entry in legend} == set(AWKWARD)
    assert any(name in tooltip(page, "Scores") for name in AWKWARD)
    assert page.locator("svg a, b:text-is('x'), main a").count() == 0

    # With the library's own resizing off, as it is while a browser prints.
    page.evaluate("Plotly.Plots.resize = () => {}")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 500, "height": 900})
    assert page.locator(".nsewdrag").evaluate_all(
        """areas => areas.every(area => area.getBoundingClientRect().right
            <= area.closest("figure").getBoundingClientRect().right)"""
    )


def test_a_batchs_charts_zoom_together_and_give_their_values_to_a_keyboard(show, faulty):
    page = show(write_scoring, faulty, PHONE)
    assert page.inner_text("h1") == "The batch has drifted"
    assert page.locator("#event-list td").all_inner_texts()[:2] == [
        "rows 61 to 120",
        "<b>x</b> high",
    ]
    assert "<b>x</b>" in tooltip(page, "Alarms")
    assert "alarm raised by" in tooltip(page, "Alarms")

    plot = figure(page, "Distance").locator(".plot")
    plot.evaluate(
        "plot => Plotly.relayout(plot, {'xaxis.range': [30, 70], 'yaxis.range': [1, 1.2]})"
    )
    assert drawn(page, "<b>x</b>", "layout.xaxis.range") == [30, 70]
    assert drawn(page, "Distance", "layout.yaxis.type") == "log"
    assert plot.locator(".ytick").count() >= 2
    page.get_by_role("button", name="Show all rows").click()
    assert drawn(page, "Alarms", "layout.xaxis.range") == [0, 121]

    assert page.locator(".plot:not([role=img][aria-label])").count() == 0
    figure(page, "<b>x</b>").locator("summary").focus()
    page.keyboard.press("Enter")
    last = figure(page, "<b>x</b>").locator("details tr").nth(120).locator("td")
    expect(last.first).to_have_text("120")
    assert float(last.nth(1).inner_text()) == pytest.approx(mixed_table(120, 1).iloc[-1, 1] + 9)


def test_the_stored_page_borrows_the_script_and_a_swipe_scrolls_it(visit, faulty, tmp_path):
    write_scoring(faulty, path := tmp_path / "stored.html")
    page = visit(path, PHONE).page
    plot = figure(page, "Alarms").locator(".plot")
    plot.scroll_into_view_if_needed()
    box, before = plot.bounding_box(), page.evaluate("scrollY")
    finger = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        point = {"x": box["x"] + 150 + 3 * step, "y": box["y"] + 130 - 20 * step}
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {before} + 40", timeout=5_000)
    assert drawn(page, "Alarms", "layout.xaxis.range") == [0, 121]

    path.write_text(path.read_text("utf-8").replace("plotly.min.js", "gone.js"), "utf-8")
    page = visit(path).page
    expect(page.locator(".if-chartless")).to_be_visible()
    expect(page.locator("#event-list")).to_contain_text("rows 61 to 120")


def test_a_timeline_shows_events_drift_and_changes_of_version(show, faulty):
    event = vars(faulty.findings.events[0]) | {
        "start": "2026-01-05 08:00",
        "end": "2026-01-05 09:00",
    }
    batches = [
        BatchRecord(
            f"{at}.csv", MONDAY + timedelta(minutes=at), 1 + (at > 3000), 100, 1, False, 1.2
        )
        for at in range(5000)
    ]
    batches[777] = BatchRecord(AWKWARD[1], batches[777].when, 1, 100, 60, True, 12, ("a",), [event])
    changes = [(batches[3000].when, 2, "<b>x</b>")]
    page = show(write_timeline, TimelineFacts("plant", MONDAY, batches, changes))
    assert page.inner_text("h1") == "Drift in 1 of 5,000 batches"
    assert drawn(page, "Alarm rate", "data[2].y") == [0.6]
    assert drawn(page, "Worst row", "layout.shapes[0].x0") == "2026-01-07 02:00:00"
    expect(page.locator("#event-list")).to_contain_text("2026-01-05 08:00 to")


def test_a_spike_in_a_long_batch_is_drawn_at_its_time(show):
    values = planted(200_000, 6, seed=1)
    values[123_456, 3] = 90
    times = {"when": np.datetime64("2026-01-01T00:00:00") + np.arange(200_000).astype("m8[s]")}
    training = training_of(planted(2000, 6), carried={"when": times["when"][:2000]})
    page = show(write_scoring, scoring_of(training, values, times))
    highest = drawn(page, "Alarms", "data[0]")
    at = np.argmax(highest["y"])
    assert highest["x"][at] == "2026-01-02T10:17:36"
    assert highest["hovertext"][at].startswith("row 123,457")


def test_a_plant_fault_is_told_with_its_start_and_its_cause(show, shared_data):
    def run(fault, day):
        table = pd.DataFrame(np.loadtxt(shared_data / f"tennessee_eastman/d{fault:02}_te.dat"))
        times = pd.date_range(day, periods=len(table), freq="3min", tz="Europe/Berlin")
        return table.add_prefix("tag ").assign(time=times)

    history = run(0, "2026-03-01")
    history.iloc[400:450, :-1] = run(1, "2026-03-01").iloc[300:350, :-1].to_numpy()
    training = training_of(history)
    page = show(write_training, training, PHONE)
    expect(page.locator("#periods")).to_contain_text(re.compile(r"2026-03-01 (19|20):.*upset"))
    assert max(drawn(page, "The history", "data[0].y")[400:450]) > 2
    assert find(page, "tag 50")[:2] == ["tag 50", "used"]

    # After eight hours the cooling water warms, and its valve, the 51st column, opens.
    page = show(write_scoring, scoring_of(training, run(4, "2026-03-05")))
    event = page.locator("#event-list tr", has_text="2026-03-05 08:00:00+01:00")
    expect(event).to_contain_text("tag 50 high")
    expect(page.locator("aside li").first).to_contain_text("2026-03-05 08:00")
    assert drawn(page, "tag 50", "data[1].x[160]") == "2026-03-05T08:00:00"
    event.get_by_role("button").click()
    assert drawn(page, "tag 50", "layout.xaxis.range") == drawn(page, "Q", "layout.xaxis.range")


def test_secom_tells_of_any_sensor(show, shared_data):
    path = shared_data / "uci-secom.csv.zip"
    training = training_of(path, settings={"keep": ["Pass/Fail"]})
    page = show(write_training, training)
    assert page.inner_text("h1").startswith("474 of 590 columns")
    name, role, centre, _, gaps, *_ = find(page, "310")
    sensor = pd.read_csv(path, usecols=["310"])["310"]
    assert (name, role, int(gaps)) == ("310", "used", sensor.isna().sum())
    assert float(centre) == pytest.approx(sensor.median(), rel=0.05)
    choose_axes(page, training, 5, 9)
    assert "fits" not in show(write_scoring, scoring_of(training, path)).inner_text("header")


def test_gasoline_is_drawn_as_curves_along_its_wavelengths(show, shared_data):
    training = training_of(shared_data / "gasoline.csv", settings={"keep": ["octane"]})
    page = show(write_training, training, PHONE)
    assert drawn(page, "pc1", "data[1].x") == [*range(900, 1702, 2)]
    assert page.get_by_role("combobox", name="Colour").input_value() == "octane"
    assert find(page, "1200")[:2] == ["NIR.1200 nm", "used"]
    choose_axes(page, training, 2, 3)


def test_air_quality_names_its_gaps(show, shared_data):
    training = training_of(shared_data / "AirQualityUCI.csv", settings={"missing_values": ["-200"]})
    page = show(write_training, training)
    assert find(page, "nmhc(gt)")[4] == "8,443"
    assert drawn(page, "The history", "data[0].x[0]").startswith("2004-03-1")
    choose_axes(page, training, 3, 2)


@pytest.mark.parametrize(
    "kind", ["one column", "no residual", "tiny units", "sparse", "empty batch"]
)
def test_unusual_models_and_batches_have_pages(kind, tmp_path):
    values, options = planted(200, 8), {}
    if kind == "one column":
        values = values[:, :1]
    elif kind == "no residual":
        options = {"n_components": 8, "limits": "textbook", "scaling": "standard"}
    elif kind == "tiny units":
        values *= 1e-12
        options = {"scaling": "none", "whiten": True, "rotation": "varimax"}
    batch = np.full((5, 8), np.nan) if kind == "empty batch" else values[:1]
    if kind == "sparse":
        values = batch = tmp_path / "counts.mtx"
        mmwrite(values, random_array((300, 80), density=0.1, rng=0))
    training = training_of(values, **options)
    write_training(training, tmp_path / "training.html")
    write_scoring(scoring_of(training, batch), tmp_path / "scoring.html")
    for page in tmp_path.glob("*.html"):
        text = page.read_text("utf-8").split("<main>")[1].split("</main>")[0]
        assert not {"nan", "nan%", "inf"} & set(text.replace("<", " ").replace(">", " ").split())
