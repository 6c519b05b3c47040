"""`rankfold.train` and `rankfold.score`: the flows as plain functions."""

import html
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from rankfold.config.loading import dotted, load_settings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.flows.outcomes import ScoredBatch, Trained
from rankfold.registry.features import features_of
from rankfold.runtime import jobs
from rankfold.runtime.servers import lasting_connection
from rankfold.tables.sources.frames import Frame, is_frame
from rankfold.workspace import state_folder

PathOrUrl = str | os.PathLike[str]


class _Summarized:
    summary: str

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(self.summary)}</pre>'


@dataclass(frozen=True, repr=False)
class TrainResult(_Summarized, Trained):
    """Has the facts of `rankfold train --json` as attributes, and shows as its summary."""


@dataclass(frozen=True, repr=False)
class ScoreResult(_Summarized, ScoredBatch):
    """Has the facts of `rankfold score --json` as attributes, and shows as its summary."""

    _load: Callable[[], Any] = field(kw_only=True, compare=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The scored table."""
        return self._load()


def train(
    data: Any = None, model: str | None = None, *, config: PathOrUrl | None = None, **options: Any
) -> TrainResult:
    """Fit a model, and register it as a new version of `model`.

    `data` is a path, a URL, or a frame of pandas, Polars or Arrow; by default the `data` setting.
    Each option is a setting, by its last name (`keep=["label"]`) or in its section
    (`fit={"scaling": "none"}`). Options override the settings file `config`, as flags do.
    """
    settings = _settings(model, config, options)
    source = settings.data if data is None else _source(data)
    if source is None:
        raise ConfigError("There is nothing to train on. Give a path, a URL or a DataFrame.")
    return TrainResult(**vars(jobs.train(lasting_connection, source, settings)))


def score(
    data: Any,
    model: str | None = None,
    *,
    output: PathOrUrl | None = None,
    config: PathOrUrl | None = None,
    **options: Any,
) -> ScoreResult:
    """Score a batch with `model`, and judge its drift. The result's `frame` is the scored table.

    With `output`, a path or a URL, the table is written there. The rest is as in `train`.
    """
    settings, source = _settings(model, config, options), _source(data)
    if output is not None:
        outcome = jobs.score(lasting_connection, source, os.fspath(output), settings)
        return ScoreResult(**vars(outcome), _load=partial(_stored, outcome.run_id, data))
    with TemporaryDirectory(dir=state_folder()) as folder:
        file = Path(folder, "scored.parquet")
        outcome = jobs.score(lasting_connection, source, str(file), settings)
        frame = _with_index_of(data, pd.read_parquet(file))
    summary = outcome.summary.replace(f"Output: {outcome.output}\n", "")  # which is gone now
    return ScoreResult(**vars(replace(outcome, output="", summary=summary)), _load=lambda: frame)


def _settings(model: str | None, config: PathOrUrl | None, options: dict[str, Any]) -> Settings:
    flags = dotted(options | ({"model": model} if model else {}))
    return load_settings(os.fspath(config) if config else None, flags, "the call")


def _source(data: Any) -> Source:
    if isinstance(data, str | os.PathLike):
        return Source(os.fspath(data))
    if not is_frame(data):
        raise ConfigError(
            f"Cannot read a table from a {type(data).__name__}. "
            "Give a path, a URL, or a frame of pandas, Polars or Arrow."
        )
    return Source.holding(Frame(data), "DataFrame")


def _stored(run_id: str, data: Any) -> pd.DataFrame:
    """From the run's own copy, since a later run may have replaced the output."""
    return _with_index_of(data, features_of(run_id))


def _with_index_of(data: Any, scored: pd.DataFrame) -> pd.DataFrame:
    """So that the result joins onto the frame that it came from, if no row was quarantined."""
    if not isinstance(data, pd.DataFrame) or len(data) != len(scored):
        return scored
    levels = [name for name in data.index.names if name in scored and name not in data]
    return scored.drop(columns=levels).set_axis(data.index)
