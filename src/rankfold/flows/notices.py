"""Telling people, through Apprise. Nothing is sent until `notify.urls` is set.

Each notice is a file for each address: it waits in an outbox until it has been sent, and then
stays to show that it was. So an occurrence is told once, through restarts and outages.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from rankfold.config.notify import Address, Topic
from rankfold.config.settings import Settings
from rankfold.errors import RankfoldError
from rankfold.privacy import redact
from rankfold.tasks.step import say
from rankfold.workspace import lock, state_folder

if TYPE_CHECKING:
    from rankfold.flows.outcomes import ScoredBatch, Trained

_STALE_SECONDS = 24 * 3600
"""After a day a notice is no news, and a mended address should not get a flood of them."""
_SENT = ".sent"

Errors = type[Exception] | tuple[type[Exception], ...]


def of_training(settings: Settings, outcome: "Trained") -> None:
    if not outcome.promoted:
        title = f"version {outcome.version} waits for a decision"
        _post(settings, "challenger", outcome.run_id, title, outcome.summary)
    _send(settings)


def of_scoring(settings: Settings, outcome: "ScoredBatch") -> None:
    for event in outcome.new_events:
        _post(settings, "event", f"{outcome.batch} {event}", f"alarm in {outcome.batch}", event)
    if outcome.drift:  # one occurrence lasts until a batch fits again
        _post(settings, "drift", "", f"{outcome.batch} has drifted", outcome.summary)
    else:
        _end(settings, "drift", "")
    _send(settings)


def of_rejection(settings: Settings, name: str, error: Exception, content: str = "") -> None:
    _post(settings, "rejected", f"{name} {content or error}", f"{name} was rejected", str(error))
    _send(settings)


@contextmanager
def of_failure(settings: Settings, job: str, unless: Errors = ()) -> Iterator[None]:
    """One occurrence lasts until the job succeeds again."""
    try:
        yield
    except unless:
        raise
    except Exception as error:
        _post(settings, "failure", job, f"{job[0].lower()}{job[1:]} failed", redact(str(error)))
        raise
    else:
        _end(settings, "failure", job)
    finally:
        _send(settings)


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the work is done, and must not be reported as failed
        known = isinstance(error, RankfoldError | OSError)  # another's text may quote the address
        say(f"A notification was not sent. {error if known else type(error).__name__}")


@_harmless()
def _post(settings: Settings, topic: Topic, occurrence: str, title: str, body: str) -> None:
    if topic not in settings.notify.about:
        return
    notice = {"title": f"Rankfold, {settings.reference.name}: {title}", "body": body or title}
    for file in _files(settings, topic, occurrence):
        with lock("notices"):
            if not file.with_suffix(_SENT).exists():
                partial = file.with_suffix(".partial")
                partial.write_text(json.dumps(notice))
                partial.replace(file)


@_harmless()
def _end(settings: Settings, topic: Topic, occurrence: str) -> None:
    for file in _files(settings, topic, occurrence):
        file.with_suffix(_SENT).unlink(missing_ok=True)


def _send(settings: Settings) -> None:
    for address in settings.notify.urls:
        with _harmless(), lock("notices"):
            waiting = _outbox(address).glob("*.json")
            for written, file in sorted((file.stat().st_mtime, file) for file in waiting):
                if time.time() - written < _STALE_SECONDS:
                    _deliver(address, json.loads(file.read_text()))
                    file.with_suffix(_SENT).touch()
                file.unlink()


def _deliver(address: Address, notice: dict[str, str]) -> None:
    from apprise import Apprise, NotifyFormat

    sender = Apprise()
    if not sender.add(address.expanded()):
        raise RankfoldError(f"Apprise does not know the address {address}. Check notify.urls.")
    if not sender.notify(notice["body"], notice["title"], body_format=NotifyFormat.TEXT):
        raise RankfoldError(f"{address} did not take it. The next run tries again.")


def _files(settings: Settings, topic: Topic, occurrence: str) -> list[Path]:
    name = _digest(f"{settings.reference.name} {topic} {occurrence}")
    return [_outbox(address) / f"{name}.json" for address in settings.notify.urls]


def _outbox(address: Address) -> Path:
    return state_folder("notices", _digest(address.root))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]
