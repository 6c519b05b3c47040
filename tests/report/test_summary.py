import re
import subprocess
import sys
import zlib
from base64 import b64decode
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from rankfold.core.monitoring.findings import Event, Findings
from rankfold.core.stability.promotion import Decision
from rankfold.report import (
    self_contained,
    summarise_scoring,
    summarise_training,
    write_plots,
    write_scoring,
    write_training,
)
from rankfold.report.figures.chart import BLUE
from report_facts import planted, scoring_of, training_of


def test_the_opening_says_what_happened_and_ordinary_dirt_needs_no_attention():
    values = planted(500, 10)
    values[:, 9], values[:7, 1], values[40, 2] = 3.0, np.nan, 1e4
    summary = summarise_training(training_of(values, list("0123456789")))
    assert (summary.headline, summary.attention) == ("9 of 10 columns became 3 features", ())
    assert "Why 3: the columns share" in summary.lines[0]
    assert summary.lines[1:] == (
        "plant/1 is the champion, the version that scores batches.",
        "Not features: column 9 (constant).",
        "Estimates stand in for 7 missing cells (in column 1) and 1 extreme cell (in column 2).",
    )


def test_the_levels_of_categories_count_among_the_columns_reduced():
    table = pd.DataFrame(planted(300, 4), columns=[*"wxyz"]).assign(plan=[*"abc"] * 100)
    facts = training_of(table, settings={"categories": True})
    assert (
        "Used as categories: plan. With a column for each level, 7 columns were reduced."
        in summarise_training(facts).lines
    )


def test_a_version_that_is_not_in_use_is_the_first_news():
    facts = replace(training_of(planted(100, 4)), version=2, decision=Decision(False, "why", 1))
    assert summarise_training(facts).text().splitlines()[1:3] == [
        "plant/2 waits as challenger, and is not in use: why.",
        "To use it all the same: rankfold promote plant/2",
    ]


@pytest.fixture(scope="module")
def training():
    return training_of(planted(2000, 10))


def test_the_verdict_names_the_column_that_moved(training):
    batch = planted(1000, 10, seed=1)
    calm = summarise_scoring(scoring_of(training, batch))
    assert (calm.headline, calm.attention) == ("The batch still fits the model", ())

    batch[:, 4] += 5
    batch[:3] = np.nan
    moved = summarise_scoring(scoring_of(training, batch))
    assert moved.headline == "The batch has drifted"
    assert "Drifted: x4 (change of level)" in moved.text()
    assert "3 rows had no value at all" in moved.text()


def test_a_batch_with_a_wild_row_is_not_said_to_fit(training):
    batch = planted(1000, 10, seed=1)
    batch[499, 6] = 1e4
    summary = summarise_scoring(scoring_of(training, batch))
    assert "fits" not in summary.text()
    assert "ow 500" in summary.attention[0]
    assert "x6" in summary.attention[0]


def test_the_largest_event_comes_first(training):
    small = Event(3, 5, 4, 3, 3, 2.0, "distance", ("x1",), ("low",))
    large = Event(50, 99, 60, 50, 48, 12.0, "distance", ("x2", "7"), ("high", "low"))
    facts = scoring_of(training, planted(100, 10, seed=1))
    summary = summarise_scoring(replace(facts, findings=Findings((small, large))))
    assert summary.text().splitlines()[:2] == [
        "The batch has 2 events.",
        "Event, rows 51 to 100: x2 high, column 7 low (up to 12 times the limit).",
    ]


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


@pytest.mark.slow
def test_a_page_embeds_no_identifier_and_does_not_grow_with_the_rows(tmp_path):
    rows = 50_000
    carried = {"name": [f"person-{at}" for at in range(rows)], "site": ["north", "south"] * 25_000}
    write_training(training_of(planted(rows, 20), carried=carried), path := tmp_path / "page.html")
    page = path.read_text("utf-8")
    blocks = re.findall(r'<script type="text/plain">(.*?)</script>', page)
    page += "".join(zlib.decompress(b64decode(block)).decode() for block in blocks)
    assert "north" in page
    assert "person-" not in page
    assert path.stat().st_size < 3_000_000
    assert self_contained(path, tmp_path / "unused.html") == path


def test_a_small_batch_has_a_small_page_until_it_is_asked_for(training, tmp_path):
    batch = planted(500, 10, seed=1) + np.eye(10)[4] * 5
    write_scoring(scoring_of(training, batch), stored := tmp_path / "stored.html")
    assert stored.stat().st_size < 120_000
    whole = self_contained(stored, tmp_path / "whole.html").read_text("utf-8")
    assert len(whole) > 1_000_000
    assert "file:/" not in whole


def test_a_file_name_that_is_not_unicode_costs_no_report(tmp_path):
    facts = training_of(planted(100, 4))
    dataset = replace(facts.checked.dataset, name="caf\udce9.csv")
    facts = replace(facts, checked=replace(facts.checked, dataset=dataset))
    write_training(facts, tmp_path / "report.html")
    assert "caf?.csv" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_report_imports_no_plotting_or_learning_library():
    code = "import sys, rankfold.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"plotly", "matplotlib", "sklearn", "mlflow", "prefect"} & set(loaded)
