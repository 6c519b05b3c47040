"""What each run leaves in MLflow besides the model."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from rankfold.config.settings import Settings
from rankfold.core.monitoring.drift import Drift
from rankfold.core.stability.bootstrap import Stability
from rankfold.core.training import Fit
from rankfold.registry import runs
from rankfold.registry.features import log_features
from rankfold.registry.runs import Run, RunRecord, finished_runs, search_key
from rankfold.registry.versions import Version, versions
from rankfold.tables import Dataset, write_table
from rankfold.tables.monitoring.scoring import Watched, numbered

_CURVE_POINTS = 200
"""Each point is a row in MLflow's database. The whole curves are in `tables/`."""
_TRAINING_ONLY = ("groups", "target", "time", "running", "exclude_periods")
"""Settings that shape a model, and that an update takes from the version it continues."""


@dataclass(frozen=True)
class BatchRecord:
    """A scoring as the store remembers it."""

    batch: str
    when: datetime
    version: int
    rows: int
    alarms: int
    drifted: bool
    peak: float | None = None
    """The worst row's statistic, as a multiple of its limit."""
    drifted_columns: tuple[str, ...] = ()
    events: tuple[Mapping[str, Any], ...] = ()
    """This and `drifted_columns` are files, which only `batches_since` fetches."""

    @classmethod
    def of(cls, run: RunRecord) -> Self:
        return cls(
            run.tags["batch"],
            run.started,
            int(run.tags["version"]),
            int(run.metrics["rows"]),
            int(run.metrics["alarms"]),
            bool(run.metrics["drift"]),
            run.metrics.get("peak"),
        )


def batches_since(model: str, start: datetime) -> list[BatchRecord]:
    """The oldest first."""
    found = []
    for run in reversed(runs.finished_since(model, start, kind="score")):
        record = BatchRecord.of(run)
        if record.drifted and "pruned" not in run.tags:
            columns = runs.read_json(run.id, "drift.json")["columns"]
            record = replace(record, drifted_columns=tuple(each["column"] for each in columns))
        if run.metrics.get("events") and "pruned" not in run.tags:
            record = replace(record, events=tuple(runs.read_json(run.id, "events.json")))
        found.append(record)
    return found


def recipe_of(dataset: Dataset, settings: Settings) -> str:
    """Equal for two trainings on the same data with the same settings."""
    decisive = {*_TRAINING_ONLY, "input", "validation", "fit", "promotion"}
    return search_key(dataset.fingerprint + settings.model_dump_json(include=decisive))


def trained_already(recipe: str, settings: Settings) -> Version | None:
    found = versions(settings.reference.name, recipe=recipe, decided="true")
    return found[-1] if found else None


def tables_of(version: Version) -> list[tuple[str, int]]:
    """The name and length of each table in a version: all that the first release tells."""
    known = {str(each.number): each for each in versions(version.name)}
    sources = {
        run.id: run.tags.get("data", "")
        for run in finished_runs(version.name, None, kind="train")
        + finished_runs(version.name, None, kind="update")
    }
    tables = []
    link: Version | None = version
    while link:
        base = known.get(link.tags["origin"].removeprefix("update of "))
        rows = int(link.tags["rows"]) - (int(base.tags["rows"]) if base else 0)
        tables.append((sources.get(link.run_id, ""), rows))
        link = base
    return tables


def log_training(
    run: Run,
    settings: Settings,
    dataset: Dataset,
    fit: Fit,
    stability: Stability | None,
    base: Version | None = None,
) -> None:
    """`base` is the version that an update continued."""
    model, selection = fit.model, fit.selection
    shares = fit.eigenvalues / fit.total_variance
    # An update keeps the options of the version it continues, whatever the settings say now.
    settings = settings.model_copy(update={"fit": fit.options})
    sections = ("forget",) if base else _TRAINING_ONLY
    run.log(
        params={
            **_parameters(settings, "fit", "promotion", *sections),
            "solver": fit.solver,
        },
        metrics={
            "rows": fit.rows,
            "columns": model.used.sum(),
            "n_components": model.n_components,
            "explained_variance": fit.explained_variance_ratio.sum(),
            "cells_tamed": fit.tamed.sum(),
            "cells_missing": fit.missing.sum(),
        },
        curves={
            "cumulative_variance": list(enumerate(np.cumsum(shares)[:_CURVE_POINTS], 1)),
            "cv_error": list(enumerate(selection.error[:_CURVE_POINTS])),
        },
        tags={"fingerprint": dataset.fingerprint, "reason": selection.reason},
    )
    if (target := selection.target) and not base:  # an update has the scores of its training
        run.log(
            params={"target_metric": target.metric},
            metrics={"target_score_all_columns": target.all_columns},
            curves={
                "target_score": list(enumerate(target.supervised[:_CURVE_POINTS])),
                "target_score_unsupervised": list(enumerate(target.unsupervised[:_CURVE_POINTS])),
            },
        )
    run.log_json("settings.json", settings.model_dump(mode="json"))
    if fit.periods:
        run.log_json("periods.json", [asdict(numbered(each, dataset)) for each in fit.periods])
    with run.artifacts("tables") as folder:
        for name, columns in _tables(fit, stability):
            write_table(columns, folder / f"{name}.csv")


def log_scoring(
    run: Run,
    settings: Settings,
    dataset: Dataset,
    version: Version,
    watched: Watched,
    drift: Drift,
    batch: str,
    scored: Path,
) -> None:
    alarms, findings = watched.trace.alarms, watched.findings
    metrics = {"rows": dataset.rows, "alarms": alarms, "drift": float(drift.drifted)}
    metrics |= {"events": len(findings.events), "peak": watched.peak}
    for signal in drift.signals:
        key = re.sub(r"\W+", "_", signal.name)
        metrics |= {key: signal.value, f"{key}_limit": signal.limit}
    run.log(
        metrics=metrics | {"alarm_rate": alarms / dataset.rows},
        tags={
            "fingerprint": dataset.fingerprint,
            "version": version.number,
            "batch": batch,
            "batch_key": search_key(batch),
        },
    )
    run.log_json("settings.json", settings.model_dump(mode="json"))
    signals, columns = list(map(asdict, drift.signals)), list(map(asdict, drift.columns))
    verdict = {"drifted": drift.drifted, "verdict": drift.verdict}
    run.log_json("drift.json", verdict | {"signals": signals, "columns": columns})
    for name in ("events", "bad_readings", "changes"):
        if found := getattr(findings, name):
            run.log_json(f"{name}.json", [asdict(numbered(each, dataset)) for each in found])
    if settings.scoring.log_features:
        log_features(run, scored)


def _parameters(settings: Settings, *sections: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    chosen = settings.model_dump(mode="json", include={"input", "validation", *sections})
    for section, value in chosen.items():
        if isinstance(value, dict):
            flat |= {f"{section}.{name}": inner for name, inner in value.items()}
        else:
            flat[section] = value
    return flat


def _tables(fit: Fit, stability: Stability | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    model, selection = fit.model, fit.selection

    def by_column(loadings: Any) -> dict[str, Any]:
        return {
            "column": list(model.columns),
            **dict(zip(model.feature_names, loadings, strict=True)),
        }

    shares = fit.eigenvalues / fit.total_variance
    yield (
        "explained_variance",
        {
            "component": np.arange(1, len(shares) + 1),
            "eigenvalue": fit.eigenvalues,
            "share": shares,
            "cumulative_share": np.cumsum(shares),
        },
    )
    yield (
        "cross_validation",
        {
            "k": np.arange(len(selection.error)),
            "error": selection.error,
            "standard_error": selection.error_se,
        },
    )
    yield (
        "scaler",
        {
            "column": list(model.columns),
            "center": model.center,
            "scale": model.scale,
            "missing": fit.missing,
            "tamed": fit.tamed,
            "left_out": [fit.left_out.get(column, "") for column in model.columns],
        },
    )
    if target := selection.target:
        curves = {"supervised": target.supervised, "unsupervised": target.unsupervised}
        yield (
            "target_scores",
            {
                "features": [name for name, scores in curves.items() for _ in scores],
                "k": np.concatenate([np.arange(len(scores)) for scores in curves.values()]),
                "score": np.concatenate(list(curves.values())),
            },
        )
    yield "loadings_direction", by_column(model.loadings("direction"))
    yield "loadings_correlation", by_column(model.loadings("correlation"))
    if stability:
        yield "loadings_direction_low", by_column(stability.loading_low)
        yield "loadings_direction_high", by_column(stability.loading_high)
        yield (
            "stability",
            {
                "feature": model.feature_names,
                "variance": model.explained_variance,
                "variance_low": stability.variance_low,
                "variance_high": stability.variance_high,
                "verdict": list(stability.verdicts),
            },
        )
