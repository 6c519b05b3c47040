"""Which version is in use, and which were before it. Callers hold `store.exclusively`."""

from datetime import datetime

from rankfold.config.names import CHALLENGER, CHAMPION, Reference
from rankfold.errors import ConfigError
from rankfold.registry.store import client, store_errors
from rankfold.registry.versions import (
    Version,
    aliases,
    find,
    has_files,
    record,
    registered,
    require_model,
    tag,
    time_of,
    versions,
)

_LINE = "champions"
"""The model's tag that lists its champions, each once, the latest last."""
_PROMOTED, _RESTORED = "Promoted", "Restored"
"""How the stored history begins an entry that made a champion."""
_REMEMBERED = 500
"""So many numbers fit in a tag."""


def champion(name: str) -> Version | None:
    """None also if its files have been deleted."""
    return _usable(Reference(name))


def anchor_of(current: Version) -> Version | None:
    """The version that defined the champion's features or, if that is gone, its oldest heir."""
    if current.anchor == current.number:
        return None
    if anchor := _usable(Reference(current.name, version=current.anchor)):
        return anchor
    return next(filter(has_files, versions(current.name, anchor=str(current.anchor))), None)


def changes_since(name: str, start: datetime) -> list[tuple[datetime, int, str]]:
    """When a version became the champion, which one, and why; the oldest first."""
    return sorted(
        (time_of(stamp), version.number, event)
        for version in versions(name)
        for stamp, event in version.history
        if event.startswith((_PROMOTED, _RESTORED)) and time_of(stamp) >= start
    )


def has_had_champion(name: str) -> bool:
    return bool(find(Reference(name)) or _predecessors(name, None))


@store_errors()
def make_challenger(version: Version, reason: str) -> None:
    client().set_registered_model_alias(version.name, CHALLENGER, str(version.number))
    record(version, f"Waits as challenger: {reason}")


@store_errors()
def promote(
    version: Version, reason: str, anchor: int | None = None, changes: list[str] | None = None
) -> Version | None:
    """Make `version` the champion, and return the one it replaces.

    A person who promotes a version accepts its features, so without `anchor` it becomes its own.
    """
    before = find(Reference(version.name))
    if before and before.number == version.number:
        raise ConfigError(f"{version} is the champion already.")
    if not has_files(version):
        raise ConfigError(f"The files of {version} have been deleted. Promote another version.")
    line = [*_predecessors(version.name, before), *([before.number] if before else [])]
    tag(version, anchor=anchor or version.number)
    _make_champion(version, line, f"{_PROMOTED}: {reason}", changes)
    if before:
        record(before, f"Replaced by version {version.number}.")
    return before


@store_errors()
def roll_back(
    name: str, reason: str, changes: list[str] | None = None
) -> tuple[Version | None, Version]:
    """Return to the latest earlier champion that still exists. Gives the old one and the new."""
    current = find(Reference(name))
    line = _predecessors(name, current)
    while line:
        if previous := _usable(Reference(name, version=line.pop())):
            other = f"version {current.number}" if current else "a deleted version"
            _make_champion(previous, line, f"{_RESTORED} in place of {other}: {reason}", changes)
            if current:
                record(current, f"Rolled back: {reason}")
            return current, previous
    require_model(name)
    raise ConfigError(
        f"No earlier champion of {name} is in the store, so there is none to go back to. "
        f"Choose one with `rankfold promote {name}/VERSION`."
    )


def _usable(reference: Reference) -> Version | None:
    version = find(reference)
    return version if version and has_files(version) else None


def _predecessors(name: str, current: Version | None) -> list[int]:
    """The champions before `current`, the latest last. It may have got its alias in MLflow."""
    if not (model := registered(name)):
        return []
    stored = model.tags.get(_LINE)
    line = [int(number) for number in stored.split(",")] if stored else _first_line(name, current)
    return line[: line.index(current.number)] if current and current.number in line else line


def _first_line(name: str, current: Version | None) -> list[int]:
    """In older stores each champion has the one it replaced as a tag. That may run in a circle."""
    found = versions(name)
    replaced = {each.number: each.tags["replaced"] for each in found if "replaced" in each.tags}
    line = [current.number] if current else []
    while line and replaced.get(line[0]) and int(replaced[line[0]]) not in line:
        line.insert(0, int(replaced[line[0]]))
    # A number that no version has was deleted, and may have been a champion's.
    numbers = {each.number for each in found}
    deleted = set(range(1, max(numbers, default=1) + 1)) - numbers
    return sorted(n for n in {*replaced, *deleted} if not line or n < min(line)) + line


def _make_champion(
    version: Version, earlier: list[int], event: str, changes: list[str] | None = None
) -> None:
    """Moving the alias is the one write that counts. The others only describe it."""
    name = version.name
    client().set_registered_model_alias(name, CHAMPION, str(version.number))
    if changes is not None:
        changes.append(f"made {version} the champion")
    line = [*(number for number in earlier if number != version.number), version.number]
    client().set_registered_model_tag(name, _LINE, ",".join(map(str, line[-_REMEMBERED:])))
    record(version, event)
    if aliases(name).get(CHALLENGER) == version.number:
        client().delete_registered_model_alias(name, CHALLENGER)
