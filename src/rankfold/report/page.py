"""Filling the templates. They escape everything, so a user's text stays text."""

import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rankfold import wording
from rankfold.report import library, listings, summary, words
from rankfold.report.columns import spectrum_of
from rankfold.report.facts import ScoringFacts, TimelineFacts, TrainingFacts
from rankfold.report.figures import batch, chart, control, loadings, scores, selection
from rankfold.report.points import points_of


def write_training(facts: TrainingFacts, path: Path) -> None:
    fit = facts.fit
    spectrum, points = spectrum_of(fit.model), points_of(facts)
    _write(
        "training.html",
        path,
        library=library.embedded(),
        facts=facts,
        summary=summary.summarise_training(facts),
        remarks=list(summary.remarks(facts)),
        kept=summary.kept_share(fit),
        scree=selection.scree(fit),
        cross_validation=selection.cross_validation(fit),
        target=selection.target(fit),
        features=listings.features(facts),
        spectrum=spectrum,
        heat_map=loadings.heat_map(fit.model, spectrum),
        per_component=loadings.per_component(facts, spectrum),
        categories=loadings.categories(fit.model),
        drawn_rows=len(points.positions),
        explorer=scores.explorer(facts, points),
        biplot=scores.biplot(fit, points),
        outliers=scores.outliers(fit, points),
        history=control.history(facts, points),
        columns=listings.all_columns(facts),
        representation=loadings.representation(facts),
        agreement=loadings.agreement(facts),
    )


def write_scoring(facts: ScoringFacts, path: Path) -> None:
    """There may be one a minute, so it holds no plotting script: see `self_contained`."""
    earlier = sorted(facts.history, key=lambda each: each.when)
    _write(
        "scoring.html",
        path,
        library=library.borrowed(),
        facts=facts,
        summary=summary.summarise_scoring(facts),
        events=sorted(listings.main_events(facts.findings), key=facts.findings.events.index),
        charts=control.BatchCharts(facts),
        worst_rows=listings.worst_rows(facts),
        blame=batch.blame(facts),
        column_drift=batch.column_drift(facts),
        earlier=earlier,
        recent=batch.recent(facts, earlier),
    )


def write_timeline(facts: TimelineFacts, path: Path) -> None:
    _write(
        "timeline.html",
        path,
        library=library.embedded(),
        facts=facts,
        summary=summary.summarise_timeline(facts),
        charts=batch.timeline(facts),
        events=listings.logged_events(facts),
    )


def _write(template: str, path: Path, **content: object) -> None:
    shared = {"theme": chart.theme(), "now": datetime.now(UTC), "words": words}
    page = _templates().get_template(template).render(content | shared)
    path.write_text(page, "utf-8", "replace")  # a file's name need not be valid Unicode


def _packed(content: object) -> str:
    text = json.dumps(content, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return library.packed(text.encode(errors="replace"))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("rankfold.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "counted": wording.counted,
        "listed": wording.listed,
        "number": wording.number,
        "packed": _packed,
        "percent": wording.percent,
        "python": repr,
    }
    environment.tests["plotted"] = lambda drawn: isinstance(drawn, chart.Figure)
    environment.tests["ranking"] = lambda drawn: isinstance(drawn, chart.Ranking)
    return environment
