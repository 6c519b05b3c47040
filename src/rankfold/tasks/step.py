"""What all steps share: how a function becomes a task, and how it tells of its progress."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import TagsContext
from prefect.exceptions import MissingContextError
from prefect.utilities.annotations import quote

_QUIET_SECONDS = 3
"""Nobody wonders about a shorter wait."""
_PAUSE_SHARE = 0.1
"""Of the time so far: longer passes report less often, so that a log stays short."""
_MOST_SECONDS_SHOWN = 90
"""Beyond, whole minutes are exact enough."""

_folded = ContextVar("folded", default=False)


def step[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """A task whose arguments Prefect neither hashes nor walks through, as they can be large.

    Nothing is cached: a path says nothing of what is in its file now.
    """
    name = function.__name__.replace("_", " ")
    run: Any = task(name=name, cache_policy=NO_CACHE, persist_result=False)(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        if _folded.get():
            return function(*args, **kwargs)
        # A task would inherit its flow's tags. For each it asks the server about a limit, and for
        # each set of them Prefect starts a thread that it never stops.
        with TagsContext(current_tags=set()):
            result: Returned = run(
                *map(quote, args), **{key: quote(x) for key, x in kwargs.items()}
            )
        return result

    return call


@contextmanager
def steps_folded(folded: bool) -> Iterator[None]:
    """If `folded`, the steps of this block leave no task runs, only their flow's run and log."""
    token = _folded.set(folded)
    try:
        yield
    finally:
        _folded.reset(token)


def say(message: str) -> None:
    """To the terminal of a command, and to the run's log in Prefect."""
    logging.getLogger("rankfold").info(message)
    try:
        get_run_logger().info(message)
    except MissingContextError:
        return


class TimeRemaining:
    """Reports on a pass over the data once it has lasted a few seconds."""

    def __init__(self) -> None:
        self._started = self._reported = time.monotonic()
        self._done = -1

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0 and self._done != 0:
            self._started = self._reported = now
        self._done = done
        pause = max(_QUIET_SECONDS, (now - self._started) * _PAUSE_SHARE)
        if 0 < done < total and now - self._reported >= pause:
            self._reported = now
            left = (now - self._started) * (total - done) / done
            remaining = (
                f"{left / 60:.0f} min" if left > _MOST_SECONDS_SHOWN else f"{max(left, 1):.0f} s"
            )
            say(f"{label}: {done / total:.0%}, about {remaining} left")
