"""`init` and `settings`, and the settings that any command runs with."""

from argparse import Namespace
from contextlib import chdir
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from rankfold.cli.arguments import SETTING
from rankfold.config.loading import DEFAULT_CONFIG, load_settings, parse_value
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.terminal import tell

_TEMPLATES = {
    DEFAULT_CONFIG: "default.yaml",
    Path("prefect.yaml"): "prefect.yaml",
    Path(".gitignore"): "gitignore",
}


def settings_of(arguments: Namespace) -> Settings:
    flags: dict[str, Any] = {}
    for assignment in getattr(arguments, "set", None) or []:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set {name} has no value; expected NAME=VALUE.")
        flags[name] = parse_value(name, text)
    for key, value in vars(arguments).items():
        if key.startswith(SETTING) and value is not None:
            flags[key.removeprefix(SETTING)] = value
    if name := getattr(arguments, "name", ""):
        flags["model"] = name
    return load_settings(arguments.config, flags)


def settings(arguments: Namespace) -> None:
    values = arguments.settings.model_dump(mode="json")
    print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), end="")


def init(arguments: Namespace) -> None:
    from rankfold.workspace import project_name

    folder = Path(arguments.folder)
    if (folder / DEFAULT_CONFIG).exists():
        raise ConfigError(f"{folder / DEFAULT_CONFIG} exists, so this is a project already.")
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        name = project_name()
    for path, template in _TEMPLATES.items():
        target = folder / path
        if target.exists():
            tell(f"Kept your {target}")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        text = files("rankfold.cli").joinpath("templates", template).read_text("utf-8")
        target.write_text(text.replace("PROJECT", name), "utf-8")
        tell(f"Wrote {target}")
    (folder / "inbox").mkdir(exist_ok=True)
    tell(f"Next, in {folder.resolve()}: `rankfold train YOUR_TABLE`, then `rankfold up`.")
    tell("It scores the files that you drop into inbox/.")
