"""Settings from their sources: defaults, then YAML, then RANKFOLD_* variables, then flags.

pydantic-settings could merge them, but importing it adds a sixth to the time in which a mistake is
reported, and it cannot say which source a wrong value came from.
"""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rankfold.config.settings import Settings
from rankfold.errors import ConfigError

CONFIG_FOLDER = Path("pipeline_config")
DEFAULT_CONFIG = CONFIG_FOLDER / "default.yaml"
_PREFIX = "RANKFOLD_"


def config_file(given: str | None = None) -> Path | None:
    if chosen := given or os.environ.get(f"{_PREFIX}CONFIG"):
        return Path(chosen)
    return DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None


def load_settings(
    config: str | None = None,
    flags: Mapping[str, Any] | None = None,
    flags_from: str = "the command line",
) -> Settings:
    """`flags` maps dotted names, such as `fit.scaling`, to values."""
    file = config_file(config)
    values = _read_yaml(file) if file else {}
    origins: dict[str, str] = {}
    for name, value, origin in [
        *_variables(),
        *((name, value, flags_from) for name, value in (flags or {}).items()),
    ]:
        _assign(values, name, value)
        origins[name] = origin
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = dict.fromkeys(_explain(detail, origins, file) for detail in error.errors())
        raise ConfigError("\n".join(lines)) from None


def parse_value(name: str, text: str) -> Any:
    """Text stays text, for the setting's own type to convert. Lists and `null` are YAML."""
    if text == "null" or text.startswith(("[", "{")):
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError:
            raise ConfigError(f"{name} is not valid YAML; a list looks like [a, b].") from None
    return text


def dotted(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments as flags. A last name is enough, and one value may stand for a list."""
    names, defaults = setting_names(), Settings().model_dump()
    flags: dict[str, Any] = {}
    for name, value in options.items():
        if name not in names:
            # Of two with one last name, the earlier section's is the everyday one.
            name = next((known for known in names if known.endswith(f".{name}")), name)
        if isinstance(value, Mapping) and name in defaults:
            flags |= {f"{name}.{inner}": each for inner, each in value.items()}
        else:
            flags[name] = value
    for name, value in flags.items():
        section, _, last = name.partition(".")
        known = defaults.get(section)
        is_list = isinstance(known, dict) and isinstance(known.get(last), tuple)
        if is_list and isinstance(value, str | int | float):
            flags[name] = [value]
    return flags


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(file.read_bytes()) or {}
    except OSError as error:
        raise ConfigError(f"Cannot read the settings in {file}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{file}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{file} must hold lines of `setting: value`.")
    # A section whose lines are all commented out is read as null.
    return {name: value for name, value in values.items() if value is not None}


def _variables() -> Iterator[tuple[str, Any, str]]:
    for variable, text in sorted(os.environ.items()):
        if variable.startswith(_PREFIX) and variable != f"{_PREFIX}CONFIG":
            name = variable.removeprefix(_PREFIX).lower().replace("__", ".")
            yield name, parse_value(variable, text), variable


def _assign(values: dict[str, Any], name: str, value: Any) -> None:
    *sections, last = name.split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[last] = value


@cache
def setting_names() -> list[str]:
    schema = Settings.model_json_schema()

    def below(section: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, field in section.get("properties", {}).items():
            yield prefix + name
            for option in field.get("anyOf", [field]):
                if reference := option.get("$ref"):
                    inner = schema["$defs"][reference.rpartition("/")[2]]
                    yield from below(inner, f"{prefix}{name}.")

    return list(below(schema, ""))


def _explain(detail: ErrorDetails, origins: Mapping[str, str], file: Path | None) -> str:
    names = setting_names()
    name = ".".join(map(str, detail["loc"]))
    if detail["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        last = name.rpartition(".")[2]
        close = [known for known in names if known.endswith(f".{last}")]
        close = close or get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`rankfold settings` lists them."
        problem = f"there is no such setting. {hint}"
    elif detail["type"] == "value_error":
        problem = str(detail["ctx"]["error"]).rstrip(".") + "."
    elif detail["type"] == "tuple_type":
        problem = "expected a list, such as [a, b]."
    elif name.startswith("notify"):  # what was found may be a secret
        problem = f"{detail['msg']}."
    else:
        problem = f"found {detail['input']!r}. {detail['msg']}."
    related = (o for key, o in origins.items() if f"{key}.".startswith(f"{name}."))
    origin = next(related, file)
    return f"{name or 'Settings'}{f' (from {origin})' if origin else ''}: {problem}"
