"""Filling the templates. They escape everything, so a user's text stays text."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rankfold import wording
from rankfold.report import library, listings, summary
from rankfold.report.columns import spectrum_of
from rankfold.report.facts import ScoringFacts, TrainingFacts
from rankfold.report.figures import batch, chart, control, loadings, scores, selection
from rankfold.report.points import points_of


def write_training(facts: TrainingFacts, path: Path) -> None:
    fit = facts.fit
    spectrum, points = spectrum_of(fit.model), points_of(facts)
    _write_page(
        "training.html",
        path,
        library=library.embedded(),
        facts=facts,
        summary=summary.summarise_training(facts),
        kept=summary.kept_share(fit),
        scree=selection.scree(fit),
        cross_validation=selection.cross_validation(fit),
        components=listings.components(facts),
        spectrum=spectrum,
        heat_map=loadings.heat_map(fit.model, spectrum),
        per_component=loadings.per_component(facts, spectrum),
        representation=loadings.representation(facts),
        drawn_rows=len(points.positions),
        scores=scores.scores(fit, points),
        biplot=scores.biplot(fit, points),
        outliers=scores.outliers(fit, points),
        not_used=summary.by_reason({**facts.checked.dataset.reasons, **fit.left_out}),
        treated=listings.treated(fit),
        agreement=loadings.agreement(facts),
    )


def write_scoring(facts: ScoringFacts, path: Path) -> None:
    earlier = listings.earlier_batches(facts)
    _write_page(
        "scoring.html",
        path,
        library=library.borrowed(),
        facts=facts,
        summary=summary.summarise_scoring(facts),
        control_charts=control.control_charts(facts),
        worst_rows=listings.worst_rows(facts),
        blame=batch.blame(facts),
        column_drift=batch.column_drift(facts),
        earlier=earlier,
        history=batch.history(facts, earlier),
    )


def _write_page(template: str, path: Path, **content: object) -> None:
    now = datetime.now(UTC)
    content |= {"theme": chart.theme(), "now": now}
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
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "allow_nan": False,
        "ensure_ascii": False,
    }
    environment.filters |= {
        "count": "{:,}".format,
        "listed": wording.listed,
        "number": wording.number,
        "percent": wording.percent,
        "python": repr,
        "signal_value": summary.signal_value,
    }
    return environment
