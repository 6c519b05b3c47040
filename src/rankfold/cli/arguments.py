"""The command line. An option whose `dest` is `set:NAME` overrides that setting."""

import argparse
from typing import Any

_EXIT_STATUS = (
    "exit status: 0 done, 2 usage or settings, 3 data rejected, 4 drift (with --fail-on-drift), "
    "1 anything else"
)
SETTING = "set:"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="rankfold",
        description="Turn a wide numeric table into a few stable, versioned features.",
        epilog=_EXIT_STATUS,
    )
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        new = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        new.add_argument("--config", metavar="FILE", help="default: pipeline_config/default.yaml")
        return new

    train = command("train", "fit a model and register it as a new version")
    _table(train, "default: the `data` setting, or else a demo table", optional=True)
    fit = train.add_argument_group("the fit")
    rules = "cv (the default), shared, all, kaiser, elbow, parallel, a share (0.95) or a count (7)"
    _set(fit, "--components", "fit.n_components", "K", rules)
    _set(fit, "--max-components", "fit.max_components", "K", "at most this many features")
    _set(fit, "--min-variance", "fit.min_variance", "SHARE", "keep at least this much variance")
    _set(fit, "--scaling", "fit.scaling", "S", "robust (the default), standard or none")
    _set(fit, "--target", "target", "COLUMN", "choose the features that predict this column")
    _switch(fit, "--categories", "input.categories", "encode every column that is a category")
    about = "encode this column as a category (repeatable)"
    _set(fit, "--category", "input.category", "COLUMN", about, action="append")
    _set(fit, "--groups", "groups", "COLUMN", "rows that share its value stay in one fold")
    about = "leave these times or rows out (repeatable)"
    ends = ("FIRST", "LAST")
    _set(fit, "--exclude-period", "exclude_periods", ends, about, nargs=2, action="append")
    _switch(fit, "--keep-upsets", "fit.keep_upsets", "learn from abnormal periods too")
    _switch(fit, "--keep-axes", "promotion.keep_axes", "keep the champion's k and axes")

    score = command("score", "write a batch's features and alarms, and judge its drift")
    _table(score, "default: a demo batch", optional=True)
    about = "a csv, parquet or xlsx file, here or in an object store, or a database's URL"
    score.add_argument("--output", "-o", metavar="FILE", required=True, help=about)
    _set(score, "--table", "scoring.table", "NAME", "the table to write, in a database")
    _set(score, "--batch", "scoring.batch", "NAME", "its name in MLflow; default: the file's")
    _switch(score, "--fail-on-drift", "scoring.fail_on_drift", "exit with status 4 on drift")

    validate = command("validate", "check a table, against the model's contract if there is one")
    _table(validate, "the table to check")
    validate.add_argument("--training", action="store_true", help="check it as a training table")

    update = command("update", "make a new version from a stored one and new rows")
    _table(update, "the new rows")
    _set(update, "--forget", "forget", "SHARE", "how much of the old rows' weight to drop")

    models = command("models", "list and compare model versions")
    _model(models, "default: all models")
    _json(models)

    promote = command("promote", "make a version the champion")
    _model(promote, "NAME/VERSION; a name alone means its challenger")
    rollback = command("rollback", "go back to the version that the champion replaced")
    _model(rollback, "the model's name")
    for each in (promote, rollback):
        each.add_argument("--reason", default="by hand", help="recorded with the version")

    report = command("report", "open the report of the latest run")
    _model(report, "NAME, or NAME/VERSION or NAME@ALIAS for that version's training")
    report.add_argument("--batch", metavar="NAME", help="the latest scoring of this batch")
    report.add_argument("--since", metavar="WHEN", help="every batch scored since then")
    report.add_argument("--no-open", action="store_true", help="only print its path")

    export = command("export", "copy a version into a folder that any MLflow can load")
    _model(export, "NAME, NAME@ALIAS or NAME/VERSION")
    export.add_argument("--to", metavar="FOLDER", required=True, help="where the copy goes")
    about = "declare the input columns, for Spark's udf() without arguments"
    export.add_argument("--signature", action="store_true", help=about)

    prune = command("prune", "delete the stored files and Prefect records of old batches")
    _model(prune, "default: all models")
    _set(prune, "--keep-days", "keep_days", "DAYS", "what is newer than this stays")
    prune.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    _json(prune)

    _set_any(command("settings", "print the settings in force"))

    init = commands.add_parser("init", help="write a commented project into a folder")
    init.add_argument("folder", nargs="?", default=".")

    up = command("up", "run the schedules, with the web pages of Prefect and MLflow")
    up.add_argument("--prefect-port", type=int, default=4200, metavar="PORT", help="0: any")
    up.add_argument("--mlflow-port", type=int, default=5000, metavar="PORT", help="0: any")
    return top


def _table(command: argparse.ArgumentParser, about: str, optional: bool = False) -> None:
    kinds = "a file, folder, glob, URL or database"
    nargs: Any = "?" if optional else None
    command.add_argument("data", metavar="DATA", nargs=nargs, help=f"{kinds}; {about}")
    _set(command, "--model", "model", "NAME", "or NAME@ALIAS, or NAME/VERSION")
    _json(command)
    _set_any(command)
    table = command.add_argument_group("the table")
    for flag, setting, value, meaning in [
        ("--keep", "keep", "COLUMN", "carry it to the output; not a feature"),
        ("--include", "include", "PATTERN", "only these columns can be features"),
        ("--exclude", "exclude", "PATTERN", "neither use nor carry these columns"),
        ("--numeric", "numeric", "COLUMN", "a feature, although it looks like an id or a code"),
        ("--missing", "missing_values", "VALUE", "a code that means a gap, such as -200"),
    ]:
        _set(table, flag, f"input.{setting}", value, f"{meaning} (repeatable)", action="append")
    _set(table, "--time", "time", "COLUMN", "what puts the rows in time order; or rows, or none")
    _set(table, "--running", "running", "CONDITION", "use only rows where it holds: speed > 100")
    _switch(table, "--transpose", "input.transpose", "the file has one column for each sample")
    _set(table, "--sheet", "input.sheet", "NAME", "of a workbook")
    _set(table, "--query", "input.query", "SQL", "when DATA is a database")
    _set(table, "--quarantine", "validation.quarantine", "FILE", "put bad rows here; use the rest")
    _set(table, "--memory-mb", "input.memory_mb", "MB", "stream a table larger than this")
    _set(table, "--dask-scheduler", "dask_scheduler", "ADDRESS", "work on this cluster")


def _model(command: argparse.ArgumentParser, about: str) -> None:
    command.add_argument("name", metavar="MODEL", nargs="?", help=about)
    _set(command, "--model", "model", "MODEL", "the same")


def _json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _set_any(command: argparse.ArgumentParser) -> None:
    about = "any setting, such as input.decimal=, (repeatable)"
    command.add_argument("--set", metavar="NAME=VALUE", action="append", help=about)


def _set(group: Any, flag: str, setting: str, value: Any, about: str, **more: Any) -> None:
    group.add_argument(flag, dest=SETTING + setting, metavar=value, help=about, **more)


def _switch(group: Any, flag: str, setting: str, about: str) -> None:
    group.add_argument(flag, dest=SETTING + setting, action="store_true", default=None, help=about)
