"""The README's commands and programs, run as written, and the manual's links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from support import factor_table, saved

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def clone_into(project):
    """With this environment as its .venv, so that make finds nothing to install."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, project)
    (project / ".venv").mkdir()
    (project / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
    (project / ".venv" / ".product").touch()


def test_the_readme_runs_as_written(project, prefect_api):
    clone_into(project)
    for seed, name in enumerate(["history.csv", "today.csv"]):
        saved(factor_table(seed).rename(columns={"label": "quality"}), name)
    variables = os.environ | {"PREFECT_API_URL": prefect_api, "BROWSER": "true"}

    script = "".join(blocks("sh")).replace("make test\n", "")  # which is running now
    subprocess.run(["bash", "-euc", script], env=variables, check=True)
    assert len(pd.read_csv("output/scored.csv")) == 143
    scored = pd.read_csv("output/today.csv")
    assert scored["quality"].tolist() == pd.read_csv("today.csv")["quality"].tolist()

    downstream, estimator = blocks("python")
    program = f"{downstream}features.to_parquet('features.parquet')"
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_allclose(pd.read_parquet("features.parquet"), scored[["pc1", "pc2", "pc3"]])
    names = {}
    exec(estimator, names)
    assert names["features"].shape == (600, 3)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                heading = rf"(?mi)^#+ {anchor.replace('-', '[ -]')}$"
                assert re.search(heading, target.read_text()), f"{page.name} links to #{anchor}"
