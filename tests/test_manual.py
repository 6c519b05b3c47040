"""The README's commands and programs, run as written, and the manual's links."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support import PROGRAMS, factor_table, saved

ROOT = Path(__file__).parents[1]


def blocks(language, page="README.md"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def clone_into(project):
    """With this environment as its .venv, so that make finds nothing to install."""
    for name in (".python-version", "Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, project)
    (project / ".venv").mkdir()
    (project / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
    (project / ".venv" / ".product").touch()


def test_the_readme_runs_as_written(project, prefect_api):
    clone_into(project)
    for seed, name in enumerate(["history.csv", "today.csv"]):
        saved(factor_table(seed).rename(columns={"label": "quality"}), name)
    variables = os.environ | {"PREFECT_API_URL": prefect_api, "BROWSER": "true"}
    variables |= {
        "MAKEFLAGS": "",
        "ARGS": "",
    }  # those of `make test` are not meant for `make train`

    script = re.sub("make test.*", "", "".join(blocks("sh")))  # which is running now
    subprocess.run(["bash", "-euc", script], env=variables, check=True)
    assert len(pd.read_csv("output/scored.csv")) == 143
    scored = pd.read_csv("output/today.csv")
    assert scored["quality"].tolist() == pd.read_csv("today.csv")["quality"].tolist()

    downstream = blocks("python")[1]
    program = f"{downstream}features.to_parquet('features.parquet')"
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_allclose(pd.read_parquet("features.parquet"), scored[["pc1", "pc2", "pc3"]])


@pytest.mark.slow
def test_the_readmes_demo_prints_what_it_says(capsys):
    demo = blocks("python")[0]
    exec(demo, {})
    assert capsys.readouterr().out.split() == re.findall(r"# (0\.\d+)", demo)


def test_the_walk_through_for_features(project, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    names = {}
    exec("".join(blocks("python", "docs/features.md")), names)
    assert names["retrained"].promoted
    assert names["after"] == pytest.approx(names["before"], abs=0.005)
    assert names["before"] > 0.9


def test_the_walk_through_for_a_plant(project, prefect_api):
    exec(blocks("python", "docs/plant.md")[0], {})
    variables = os.environ | {"PREFECT_API_URL": prefect_api}
    variables["PATH"] = f"{PROGRAMS}:{variables['PATH']}"
    script = blocks("sh", "docs/plant.md")[0]
    said = subprocess.run(
        ["bash", "-euc", script], env=variables, check=True, capture_output=True, text=True
    ).stderr
    assert re.search(r"(?s)time order.*TI-101|TI-101.*time order", said)
    assert re.search(r"2026-03-03 10:20.*TI-105|TI-105.*2026-03-03 10:20", said)
    assert json.loads(Path("monday.json").read_text())["events"] >= 1


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                heading = rf"(?mi)^#+ {anchor.replace('-', '[-, (`]+')}[`)]*$"
                assert re.search(heading, target.read_text()), f"{page.name} links to #{anchor}"
