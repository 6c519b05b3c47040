"""The pages in a real browser."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from rankfold.core.stability.promotion import Decision
from rankfold.registry.records import BatchRecord
from rankfold.report import self_contained, write_scoring, write_training
from rankfold.validation import Problem, Result
from report_facts import planted, scoring_of, training_of

AWKWARD = ["온도(℃)", "<b>x</b>", "</script>", "%{x} &amp; $a$", '<a href="b">c</a>', "<!--"]
FIGURES = """figures => figures.map(figure => ({
    title: figure.querySelector("h3").textContent,
    marks: figure.querySelectorAll(".cartesianlayer :is(.point, .js-line, .hm image)").length,
    texts: [...figure.querySelectorAll("svg text")].map(text => text.textContent),
}))"""
OVERLAPS = """plots => plots.flatMap(plot => {
    const labels = [...plot.querySelectorAll(".ytick text, .y2tick text, .annotation-text")];
    const boxes = labels.map(label => label.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right
        && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    return labels.filter((_, at) => boxes.slice(0, at).some(box => meet(box, boxes[at])))
        .map(label => label.textContent);
})"""


@pytest.fixture
def show(visit, tmp_path):
    """Writes and opens a page, checks what every page must hold, and gives its figures by title."""

    def checked(write, facts):
        write(facts, path := tmp_path / f"{write.__name__}.html")
        path = self_contained(path, tmp_path / "whole.html")
        assert path.stat().st_size < 5_000_000
        seen = visit(path)
        page, figures = seen.page, seen.page.locator("figure").evaluate_all(FIGURES)
        assert seen.complaints == []
        assert [url for url in seen.requests if not url.startswith(("data:", "blob:"))] == [
            path.as_uri()
        ]
        assert [figure["title"] for figure in figures if not figure["marks"]] == []
        assert page.locator(".plot").evaluate_all(OVERLAPS) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("svg a, b:text-is('x'), main a").count() == 0
        return page, {figure["title"]: figure["texts"] for figure in figures}

    return checked


def tooltip(page, title, mark=".point"):
    figure = page.locator("figure", has=page.locator("h3", has_text=title))
    figure.locator(f".cartesianlayer {mark}").last.hover(force=True)
    return figure.locator(".hovertext").text_content()


@pytest.fixture(scope="module")
def awkward():
    values = np.column_stack([planted(300, len(AWKWARD)), np.ones(300)])
    values[:5, 1] = np.nan
    facts = training_of(values, [*AWKWARD, "<i>flat</i>"], {"<u>kind</u>": AWKWARD * 50})
    problems = tuple(Problem(name, "<b>x</b>", 5, 1, False) for name in AWKWARD)
    dataset = replace(facts.checked.dataset, name="<b>x</b>", notes=AWKWARD)
    checked = replace(facts.checked, dataset=dataset, result=Result(302, problems, 2))
    decision = Decision(False, "it also needs <b>x</b>", 1, (0.99, 0.5, 0.97), 0.2, 0.3, 0.95)
    return replace(facts, version=2, checked=checked, decision=decision)


def test_the_training_page_draws_everything_and_keeps_names_as_text(show, awkward):
    page, figures = show(write_training, awkward)
    assert [title.split(" · ")[0] for title in figures] == [
        "Explained variance",
        "Cross-validation, and what each rule says",
        "All loadings at a glance",
        *awkward.fit.model.feature_names,
        "Scores",
        "Biplot",
        "T² against Q",
        "How well each column is represented",
        "Agreement with version 1",
    ]
    for title in ["All loadings at a glance", "Scores", "Biplot"]:
        assert set(AWKWARD) <= set(figures[title])
    for name in [*AWKWARD, "<i>flat</i>", "<u>kind</u>", "export plant/2"]:
        assert name in page.inner_text("main")
    assert any(name in tooltip(page, "How well each") for name in AWKWARD)
    assert any(name in tooltip(page, "All loadings", ".hm image") for name in AWKWARD)


def test_the_scoring_page_draws_everything_and_keeps_names_as_text(show, awkward):
    values = np.column_stack([planted(120, len(AWKWARD), seed=1), np.ones(120)])
    values[-1, 1], values[60:, 2] = 500, values[60:, 2] + 5
    facts = scoring_of(awkward, values, {"<b>x</b> lot": AWKWARD * 20})
    history = [
        BatchRecord(name, datetime(2026, 1, 9 - day, tzinfo=UTC), 1, 100, day, day == 2)
        for day, name in enumerate(AWKWARD)
    ]
    page, figures = show(write_scoring, replace(facts, history=history))
    assert list(figures) == [
        "T²",
        "Q",
        "Distance",
        "Drift per column",
        "Columns most often to blame",
        "Alarm rate by batch",
    ]
    assert page.inner_text("h1") == "The batch has drifted"
    assert set(AWKWARD) <= set(figures["Drift per column"])
    assert figures["Alarm rate by batch"][:7] == [*reversed(AWKWARD), "monday"]
    worst = page.locator("#worst-rows tr").nth(1).locator("td").all_inner_texts()
    assert worst[:2] == ["120", "<!--"]
    assert worst[5].startswith("<b>x</b> = 500")
    assert "<b>x</b>" in tooltip(page, "Distance")


def test_a_spike_in_a_long_batch_is_drawn_at_its_time(show):
    values = planted(200_000, 6, seed=1)
    values[123_456, 3] = 90
    times = {"when": np.datetime64("2026-01-01T00:00:00") + np.arange(200_000)}
    page, figures = show(write_scoring, scoring_of(training_of(planted(2000, 6)), values, times))
    assert "Alarm rate" in figures
    highest = page.locator(".plot").nth(3).evaluate("plot => plot.data[0]")
    at = np.argmax(highest["y"])
    assert highest["x"][at].startswith("2026-01-02T10:17:36")
    assert highest["hovertext"][at].startswith("row 123,457")


def test_five_thousand_columns_with_long_names_stay_readable(show):
    names = [f"line {at % 7} / 반응기 jacket temperature, sensor {at}" for at in range(5000)]
    training = training_of(planted(120, 5000, rank=8), names)
    _, figures = show(write_training, training)
    assert len(figures["All loadings at a glance"]) < 80
    show(write_scoring, scoring_of(training, planted(50, 5000, rank=8, seed=1) * 2))


def test_a_spectrum_is_drawn_as_curves_along_its_wavelengths(show, shared_data):
    lines = (shared_data / "gasoline.csv").read_text().replace('"', "").splitlines()
    cells = np.array([line.split(",")[1:] for line in lines[1:]], dtype=float)
    facts = training_of(cells[:, 1:], lines[0].split(",")[1:], {"octane": cells[:, 0]})
    page, figures = show(write_training, facts)
    assert page.locator(".plot").nth(3).evaluate("plot => plot.data[1].x") == [*range(900, 1702, 2)]
    assert "octane" in figures["Scores"]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (planted(50, 4), {"n_components": 4, "limits": "textbook", "scaling": "standard"}),
        (planted(30, 1), {}),
        (planted(200, 8) * 1e-12, {"scaling": "none", "whiten": True, "rotation": "varimax"}),
    ],
    ids=["no residual", "one column", "tiny units"],
)
def test_unusual_models_have_no_empty_figure(show, values, options):
    training = training_of(values, **options)
    show(write_training, replace(training, stability=None))
    show(write_scoring, scoring_of(training, values[:1]))


def test_a_batch_of_empty_rows_has_a_page(show, awkward):
    values = np.full((5, 7), np.nan)
    facts = scoring_of(awkward, values)
    page, _ = show(write_scoring, facts)
    assert "5 rows had no value at all" in page.inner_text("aside")


def test_on_paper_every_figure_fits_its_frame(show, awkward):
    page, _ = show(write_training, awkward)
    # With the library's own resizing off, as it is while a browser prints.
    page.evaluate("Plotly.Plots.resize = () => {}")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 500, "height": 900})
    assert page.locator("figure").evaluate_all(
        """figures => figures.every(figure => {
            const drawn = figure.querySelector(".nsewdrag").getBoundingClientRect();
            return drawn.right <= figure.getBoundingClientRect().right;
        })"""
    )
