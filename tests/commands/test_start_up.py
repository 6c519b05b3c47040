import subprocess
import sys

import pytest
import yaml

from rankfold.config.loading import load_settings
from rankfold.tasks import step
from rankfold.workspace import project_name

HEAVY = {"great_expectations", "mlflow", "pandas", "prefect", "scipy", "sklearn"}


def imported_by(code):
    program = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    return done, set(done.stdout.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--help"], 0, ""),
        (["train", "absent.csv"], 2, "no table at absent.csv"),
        (["train", "--scaling", "odd"], 2, "fit.scaling (from the command line)"),
        (["train", "--config", "absent.yaml"], 2, "Cannot read"),
        (["train", "--model", "a@champion"], 2, "write a alone"),
        (["score", "in.csv", "-o", "in.csv"], 2, "in.csv"),
        (["score", "in.csv", "-o", "out.docx"], 2, "out.docx"),
        (["promote", "a'b"], 2, "does not name a model"),
    ],
)
def test_mistakes_are_found_before_the_slow_imports(project, words, status, message):
    (project / "in.csv").write_text("a,b\n1,2\n")
    done, modules = imported_by(f"from rankfold.cli.main import run; sys.exit(run({words}))")
    assert done.returncode == status
    assert message in done.stderr
    assert not modules & HEAVY
    assert [path.name for path in project.iterdir()] == ["in.csv"]


@pytest.mark.slow
def test_looking_into_the_inbox_loads_only_prefect():
    assert imported_by("import rankfold.flows.inbox")[1] & HEAVY == {"prefect"}


def test_init_writes_a_valid_project_and_overwrites_nothing(rankfold, project):
    (project / ".gitignore").write_text("mine")
    rankfold("init")
    assert load_settings().schedules.inbox
    assert not load_settings().schedules.retrain_on_drift
    deployed = yaml.safe_load((project / "prefect.yaml").read_text())["deployments"]
    assert [(each["name"], "triggers" in each) for each in deployed] == [
        (project_name(), False)
    ] * 2
    assert (project / ".gitignore").read_text() == "mine"
    assert "a project already" in rankfold("init", status=2).err
    assert "scaling: none" in rankfold("settings", "--set", "fit.scaling=none").out


def test_a_long_pass_tells_the_time_remaining(monkeypatch):
    said, clock = [], iter([0, 0, 1, 100, 101, 400])
    monkeypatch.setattr(step, "say", said.append)
    monkeypatch.setattr(step, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    progress = step.TimeRemaining()
    for done in (0, 1, 25, 26, 100):
        progress("Summing", done, 100)
    assert said == ["Summing: 25%, about 5 min left"]
