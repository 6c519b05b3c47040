import json
from pathlib import Path

import pytest
import yaml

from rankfold.config.loading import load_settings, setting_names
from rankfold.config.names import Reference
from rankfold.errors import ConfigError

ROOT = Path(__file__).parents[2]


def configured(text):
    Path("pipeline_config").mkdir(exist_ok=True)
    Path("pipeline_config/default.yaml").write_text(text)


def test_each_source_overrides_the_one_before(project, monkeypatch):
    configured("fit: {scaling: none, folds: 3, n_components: 2}")
    monkeypatch.setenv("RANKFOLD_FIT__FOLDS", "4")
    monkeypatch.setenv("RANKFOLD_FIT__N_COMPONENTS", "5")
    monkeypatch.setenv("RANKFOLD_INPUT__KEEP", "[a, b]")
    settings = load_settings(flags={"fit.n_components": "0.9"})
    fit = settings.fit
    assert (fit.whiten, fit.scaling, fit.folds, fit.n_components) == (False, "none", 4, 0.9)
    assert settings.input.keep == ("a", "b")


@pytest.mark.parametrize(("text", "value"), [("7", 7), ("1", 1), ("0.95", 0.95), ("cv", "cv")])
def test_a_count_a_share_and_a_rule_are_told_apart(project, text, value):
    found = load_settings(flags={"fit.n_components": text}).fit.n_components
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit: {scalling: none}", "Did you mean fit.scaling"),
        ("scaling: none", "Did you mean fit.scaling"),
        ("fit: {scaling: minmax}", "'robust', 'standard' or 'none'"),
        ("fit: {n_components: lots}", "a share such as 0.95"),
        ("fit: {n_components: 0}", "found 0; expected cv"),
        ("input: {keep: label}", "expected a list"),
        ("model: a/b", "does not name a model"),
        ("schedules: {inbox: {cron: '61 * * * *'}}", "no time that ever comes"),
        ("schedules: {inbox: {cron: '0 0 31 2 *'}}", "no time that ever comes"),
        ("schedules: {inbox: {cron: '0 0 3 * * *'}}", "five fields"),
        ("notify: {urls: 'slack://a/b/c'}", "expected a list"),
        ("schedules: {inbox: {every_seconds: 5, timezone: Mars}}", "not a time zone"),
        ("schedules: {inbox: {}}", "either cron or every_seconds"),
        ("schedules: {train: {every_seconds: 5}}", "`data`, which is not set"),
        ("inbox: {folder: same, output: same}", "scored again"),
        ("fit: [", "line 1 is not valid YAML"),
        ("just words", "setting: value"),
    ],
)
def test_a_mistake_is_named_with_its_file(project, text, message):
    configured(text)
    with pytest.raises(ConfigError, match=r"default\.yaml") as raised:
        load_settings()
    assert message in str(raised.value)


def test_a_misspelt_variable_is_named(project, monkeypatch):
    monkeypatch.setenv("RANKFOLD_SCALING", "none")
    with pytest.raises(ConfigError, match=r"RANKFOLD_SCALING.*fit\.scaling"):
        load_settings()


def test_a_password_is_neither_printed_nor_serialised(project):
    configured("data: postgresql://me:hunter2@db/plant")
    settings = load_settings()
    assert "hunter2" in settings.data.root
    assert (
        "hunter2"
        not in f"{settings!r} {settings.data} {json.dumps(settings.model_dump(mode='json'))}"
    )


def test_references():
    assert Reference.parse("a.b") == Reference("a.b", "champion")
    assert Reference.parse("온도@challenger") == Reference("온도", "challenger")
    assert Reference.parse("a/12").version == 12
    for wrong in ["", "..", "a'b", "a/b", "a@"]:
        with pytest.raises(ConfigError):
            Reference.parse(wrong)


@pytest.mark.parametrize("file", sorted(ROOT.glob("pipeline_config/*")), ids=lambda path: path.name)
def test_the_shipped_files_are_valid(file):
    assert load_settings(str(file)).model == yaml.safe_load(file.read_text())["model"]


def test_the_manual_mentions_every_setting():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert [name for name in setting_names() if name.rpartition(".")[2] not in manual] == []
