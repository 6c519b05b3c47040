import subprocess
import sys
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from rankfold.report import summarise_scoring, summarise_training, write_plots, write_training
from rankfold.report.figures.chart import BLUE
from report_facts import planted, scoring_of, training_of


def test_the_opening_says_what_happened_and_what_needs_attention():
    values = planted(500, 10)
    values[:, 9], values[:7, 1], values[40, 2] = 3.0, np.nan, 1e4
    summary = summarise_training(training_of(values))
    assert summary.headline == "9 columns became 3 features"
    assert "Why k = 3" in summary.text()
    assert "Left out 1 column (constant): x9." in summary.attention
    assert "Estimated 7 missing cells, most in x1 (7)." in summary.attention
    assert any(line.startswith("Tamed") and "x2" in line for line in summary.attention)


def test_the_verdict_names_the_column_that_moved():
    training, batch = training_of(planted(2000, 10)), planted(1000, 10, seed=1)
    calm = summarise_scoring(scoring_of(training, batch))
    assert (calm.headline, calm.attention) == ("The batch still fits the model", ())

    batch[:, 4] += 5
    batch[:3] = np.nan
    moved = summarise_scoring(scoring_of(training, batch))
    assert moved.headline == "The batch has drifted"
    assert "Columns responsible: x4" in moved.text()
    assert "3 rows had no value at all" in moved.text()


@pytest.mark.parametrize(
    "name", ["<b>x</b>", "![a](b) [c](d)", "*a* _b_ `c` ~~d~~", "&amp; \\", "a\n\n# b", "온도(℃)"]
)
def test_markdown_shows_a_column_name_as_it_is(name):
    values = planted(200, 5)
    values[:, 0] = 1
    markdown = summarise_training(training_of(values, [name, *"abcd"])).markdown()
    parser = MarkdownIt("js-default", {"html": True})
    inline = [token for block in parser.parse(markdown) for token in block.children or []]
    assert {token.type for token in inline} == {"text"}
    assert " ".join(name.split()) in unescape(parser.render(markdown))


def test_the_logged_plots_are_images_of_the_fit(tmp_path):
    fit = training_of(planted(300, 8)).fit
    write_plots(fit, tmp_path)
    scree, curve = (
        ElementTree.parse(tmp_path / f"{name}.svg").getroot()
        for name in ("explained_variance", "cross_validation")
    )
    dots = [dot for dot in scree.findall(".//{*}circle") if dot.get("fill") == BLUE]
    heights = np.array([dot.get("cy") for dot in dots if dot.get("r") == "3"], dtype=float)
    assert np.corrcoef(-heights, fit.eigenvalues)[0, 1] > 0.99999
    assert "chosen: 3" in curve.itertext()


def test_a_page_embeds_no_identifier_and_does_not_grow_with_the_rows(tmp_path):
    rows = 100_000
    names = {"name": [f"person-{at}" for at in range(rows)]}
    facts = training_of(planted(rows, 20), carried=names)
    write_training(facts, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_bytes()
    assert b"person-" not in page
    assert len(page) < 3_000_000


def test_a_file_name_that_is_not_unicode_costs_no_report(tmp_path):
    facts = training_of(planted(100, 4))
    dataset = replace(facts.checked.dataset, name="caf\udce9.csv")
    facts = replace(facts, checked=replace(facts.checked, dataset=dataset))
    write_training(facts, tmp_path / "report.html")
    assert "caf?.csv" in (tmp_path / "report.html").read_text("utf-8")


def test_the_report_imports_no_plotting_or_learning_library():
    code = "import sys, rankfold.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"plotly", "matplotlib", "sklearn", "mlflow", "prefect"} & set(loaded)
