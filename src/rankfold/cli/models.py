"""The commands that look into the registry, and move its aliases."""

import re
import webbrowser
from argparse import Namespace
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from rankfold.config.names import CHALLENGER, Reference
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.registry import champions, runs, versions
from rankfold.registry.store import exclusively
from rankfold.registry.versions import Version
from rankfold.terminal import print_json, print_table, tell
from rankfold.wording import counted
from rankfold.workspace import state_folder

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_NUMBERS = {
    "rows": int,
    "columns": int,
    "n_components": int,
    "explained_variance": float,
    "agreement": float,
}


def models(arguments: Namespace) -> None:
    names = [named] if (named := _named(arguments)) else versions.model_names()
    found = []
    for name in names:
        aliases = versions.aliases(name)
        found += [_facts(version, aliases) for version in versions.require_model(name)]
    if arguments.json:
        print_json(found)
    elif found:
        header = ["version", "alias", "created (UTC)", "from", "rows", "columns", "k", "variance"]
        print_table([[*header, "agreement", "latest event"], *map(_row, found)])
    else:
        tell("There are no models yet. Make one with `rankfold train`.")


def promote(arguments: Namespace) -> None:
    settings = arguments.settings
    reference = _reference(settings)
    if not _named(arguments) or settings.model == settings.reference.name:
        reference = Reference(reference.name, CHALLENGER)
    with exclusively(reference.name), runs.owning_up([]) as changes:
        version = versions.resolve(reference)
        before = champions.promote(version, arguments.reason, changes=changes)
    tell(f"{version} is the champion" + (f", in place of {before}." if before else "."))
    if before:
        tell(f"Retrain what depends on its features. To undo: rankfold rollback {version.name}")


def rollback(arguments: Namespace) -> None:
    name = _reference(arguments.settings).name
    with exclusively(name), runs.owning_up([]) as changes:
        before, now = champions.roll_back(name, arguments.reason, changes)
    tell(f"{now} is the champion again" + (f", in place of {before}." if before else "."))


def export(arguments: Namespace) -> None:
    from rankfold.registry import packaging

    version = versions.resolve(_reference(arguments.settings))
    packaging.export(version, Path(arguments.to), arguments.signature)
    tell(f"Exported {version}. Load it with mlflow.pyfunc.load_model({arguments.to!r}).")


def prune(arguments: Namespace) -> None:
    from rankfold.registry import retention
    from rankfold.runtime.prefect_records import prune_flow_runs

    settings, dry_run = arguments.settings, arguments.dry_run
    if not settings.keep_days:
        raise ConfigError("Say how many days to keep: use --keep-days, or the setting keep_days.")
    if name := _named(arguments):
        versions.require_model(name)
    before = datetime.now(UTC) - timedelta(days=settings.keep_days)
    pruned = retention.prune(name, before, dry_run)
    flow_runs = 0 if dry_run else prune_flow_runs(before)
    tell(
        f"{'Would delete' if dry_run else 'Deleted'} the files of {counted(pruned.runs, 'run')} "
        f"({pruned.bytes / 1e6:,.1f} MB)"
        + (f", and Prefect's records of {counted(flow_runs, 'run')}." if flow_runs else ".")
    )
    if arguments.json:
        print_json({**asdict(pruned), "flow_runs": flow_runs, "dry_run": dry_run})


def report(arguments: Namespace) -> None:
    page = _timeline(arguments) if arguments.since else _run_page(arguments)
    print(page)
    if not arguments.no_open:
        webbrowser.open(page.as_uri())


def _run_page(arguments: Namespace) -> Path:
    from rankfold.report import self_contained

    settings, name = arguments.settings, _named(arguments)
    if name and settings.model != name and not arguments.batch:
        version = versions.resolve(settings.reference)
        if not (found := runs.search(name, f"attributes.run_id = '{version.run_id}'")):
            raise ConfigError(f"The run of {version} has been deleted in MLflow, with its report.")
    else:
        tags = {"batch_key": runs.search_key(arguments.batch)} if arguments.batch else {}
        if not (found := runs.finished_runs(name, 1, report="true", **tags)):
            raise ConfigError("No such run has a report. `rankfold train` and `score` make them.")
    target = state_folder("reports") / f"{found[0].tags['model']}.html"
    return self_contained(runs.download(found[0].id, runs.REPORT), target)


def _timeline(arguments: Namespace) -> Path:
    from rankfold.registry.records import batches_since
    from rankfold.report import TimelineFacts, write_timeline

    if arguments.batch:
        raise ConfigError("--since shows many batches and --batch one. Give one of the two.")
    start, name = _moment(arguments.since), _reference(arguments.settings).name
    versions.require_model(name)
    if not (batches := batches_since(name, start)):
        raise ConfigError(f"{name} has scored no batch since {start:%Y-%m-%d %H:%M %Z}.")
    page = state_folder("reports") / f"{name}-timeline.html"
    write_timeline(TimelineFacts(name, start, batches, champions.changes_since(name, start)), page)
    return page


def _moment(text: str) -> datetime:
    """A span back from now, or a date, which is in local time unless it names its zone."""
    try:
        if span := re.fullmatch(r"(\d+(?:\.\d+)?)([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[span[2]]: float(span[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"--since is {text!r}; expected a span such as 90m, 12h, 7d or 2w, or a date such as "
            "2026-03-01."
        ) from None


def _named(arguments: Namespace) -> str | None:
    """The model's name, if the command line gave one or gave the settings."""
    is_named = arguments.name or vars(arguments)["set:model"] or arguments.config
    return arguments.settings.reference.name if is_named else None


def _reference(settings: Settings) -> Reference:
    """The model that was named, or else the only one there is."""
    if "model" not in settings.model_fields_set and len(names := versions.model_names()) == 1:
        return Reference(names[0])
    return settings.reference


def _facts(version: Version, aliases: dict[str, int]) -> dict[str, Any]:
    tags = version.tags
    return {
        "model": version.name,
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "created": version.created.isoformat(timespec="seconds"),
        "origin": tags.get("origin", ""),
        **{key: kind(tags[key]) if key in tags else None for key, kind in _NUMBERS.items()},
        "history": [{"time": time, "event": event} for time, event in version.history],
    }


def _row(facts: dict[str, Any]) -> list[str]:
    def number(key: str, form: str) -> str:
        return "" if facts[key] is None else format(facts[key], form)

    return [
        f"{facts['model']}/{facts['version']}",
        ", ".join(facts["aliases"]),
        f"{datetime.fromisoformat(facts['created']):%Y-%m-%d %H:%M}",
        facts["origin"],
        number("rows", ","),
        number("columns", ","),
        number("n_components", "d"),
        number("explained_variance", ".1%"),
        number("agreement", ".3f"),
        facts["history"][-1]["event"] if facts["history"] else "",
    ]
