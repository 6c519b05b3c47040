"""How far a growing table has been scored: a tag of the registered model, safe from pruning."""

import json
from dataclasses import asdict, dataclass

from rankfold.registry.runs import search_key
from rankfold.registry.store import client, store_errors

_KEY_DIGITS = 16
"""64 bits tell a model's tables apart. Stored tags have this many, so it cannot change."""


@dataclass(frozen=True)
class Watermark:
    """The last batch that was scored: its number, its bounds, and the rows that lay within them."""

    batch: int
    after: str | None
    until: str
    rows: int


@store_errors()
def load(model: str, series: str) -> Watermark | None:
    stored = client().get_registered_model(model).tags.get(_key(series))
    return Watermark(**json.loads(stored)) if stored else None


@store_errors()
def save(model: str, series: str, mark: Watermark) -> None:
    client().set_registered_model_tag(model, _key(series), json.dumps(asdict(mark)))


def _key(series: str) -> str:
    return f"watermark.{search_key(series)[:_KEY_DIGITS]}"
