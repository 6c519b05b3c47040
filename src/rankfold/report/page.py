"""Filling the templates. They escape everything, so a user's text stays text."""

import zlib
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rankfold.core.training import Fit
from rankfold.report import summary, wording
from rankfold.report.facts import Scoring, Training
from rankfold.report.figures import chart, selection, still


def write_training(facts: Training, path: Path) -> None:
    _write_page(
        "training.html",
        path,
        facts=facts,
        summary=summary.summarise_training(facts),
        scree=selection.scree(facts.fit),
        cross_validation=selection.cross_validation(facts.fit),
    )


def write_scoring(facts: Scoring, path: Path) -> None:
    _write_page("scoring.html", path, facts=facts, summary=summary.summarise_scoring(facts))


def write_plots(fit: Fit, folder: Path) -> None:
    """explained_variance.svg and cross_validation.svg. They hold no text of the user's."""
    frame = {"left": still.LEFT, "right": still.RIGHT, "top": still.TOP, "bottom": still.BOTTOM}
    for name, figure in [
        ("explained_variance", selection.scree(fit)),
        ("cross_validation", selection.cross_validation(fit)),
    ]:
        _write("plot.svg", folder / f"{name}.svg", still=still.still(figure), **frame)


def _write_page(template: str, path: Path, **content: object) -> None:
    now = datetime.now(UTC)
    _write(template, path, library=_library(), theme=chart.theme(), now=now, **content)


def _write(template: str, path: Path, **content: object) -> None:
    page = _templates().get_template(template).render(content)
    path.write_text(page, "utf-8", "replace")  # a file's name need not be valid Unicode


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("rankfold.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "count": "{:,}".format,
        "listed": wording.listed,
        "number": wording.number,
        "percent": wording.percent,
        "sentence": wording.sentence,
    }
    return environment


@cache
def _library() -> str:
    """plotly.js, which the page unpacks. As it comes it would be nearly 5 MB."""
    script = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return b64encode(zlib.compress(Path(str(script)).read_bytes(), level=2)).decode()
