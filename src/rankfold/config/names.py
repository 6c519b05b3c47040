"""How a table and a model version are named in settings and on the command line."""

import re
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, RootModel, model_serializer

from rankfold.errors import ConfigError
from rankfold.privacy import redact_url

CHAMPION = "champion"
CHALLENGER = "challenger"
DEMO_TRAINING = "demo:training"
DEMO_BATCH = "demo:batch"

_REFERENCE = re.compile(r"(\w[\w.-]{0,79})(?:@([\w-]+)|/([0-9]{1,9}))?")


class Source(RootModel[str]):
    """A path, glob or URL. Whatever prints or stores it, Prefect included, gets no secret."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)
    _table: Any = None

    @classmethod
    def holding(cls, table: object, name: str) -> Self:
        """A table that no address names, such as a DataFrame. Prefect is sent only `name`."""
        source = cls(name)
        source._table = table
        return source

    @property
    def table(self) -> Any:
        """What to read."""
        return self.root if self._table is None else self._table

    @model_serializer
    def __str__(self) -> str:
        return redact_url(self.root)

    def __repr__(self) -> str:
        return f"Source({str(self)!r})"


@dataclass(frozen=True)
class Reference:
    """NAME, NAME@ALIAS or NAME/VERSION. A name alone means its champion."""

    name: str
    alias: str = CHAMPION
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _REFERENCE.fullmatch(text)
        if not found:
            raise ConfigError(
                f"{text!r} does not name a model. Write NAME, NAME@ALIAS or NAME/VERSION, where "
                "NAME has up to 80 letters, digits, dots, dashes and underscores."
            )
        name, alias, version = found.groups()
        return cls(name, alias or CHAMPION, None if version is None else int(version))

    def __str__(self) -> str:
        suffix = f"@{self.alias}" if self.version is None else f"/{self.version}"
        return self.name + suffix
