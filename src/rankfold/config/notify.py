"""Who is told, and of what."""

import os
import re
from typing import Literal, get_args

from pydantic import ConfigDict, Field, RootModel, model_serializer

from rankfold.config.section import Section
from rankfold.errors import ConfigError
from rankfold.privacy import VARIABLE

Topic = Literal["event", "drift", "rejected", "failure", "challenger"]


class Address(RootModel[str]):
    """An Apprise URL. Its host and its path may be tokens too, so only its scheme is shown."""

    model_config = ConfigDict(frozen=True)

    @model_serializer
    def __str__(self) -> str:
        if VARIABLE.fullmatch(self.root):
            return self.root
        return f"{scheme[0] if (scheme := re.match(r'[a-z0-9]+://', self.root)) else ''}***"

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"

    def expanded(self) -> str:
        """Each `${NAME}` is replaced as it stands, since it may hold the whole URL."""
        try:
            return VARIABLE.sub(lambda found: os.environ[found[1]], self.root)
        except KeyError as error:
            raise ConfigError(f"notify.urls needs the variable {error.args[0]}.") from None


class Notify(Section):
    urls: tuple[Address, ...] = Field((), description="Apprise URLs. Write a secret as ${NAME}.")
    about: tuple[Topic, ...] = Field(get_args(Topic), description="What is worth a message.")
