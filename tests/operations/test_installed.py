import os
import subprocess
import sys
from pathlib import Path

from support import PROGRAMS

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_beside_a_users_own_flows_and_tasks(project, tmp_path, prefect_api):
    uv, site = PROGRAMS / "uv", tmp_path / "site"
    subprocess.run([uv, "build", "--quiet", "--offline", "-o", tmp_path, ROOT], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    install = [
        uv,
        "pip",
        "install",
        "--quiet",
        "--offline",
        "--no-deps",
        "--python",
        sys.executable,
    ]
    subprocess.run([*install, "--target", site, wheel], check=True)
    assert {path.name for path in site.glob("*/") if "-" not in path.name} == {"bin", "rankfold"}

    (project / "flows").mkdir()
    for own in ("flows/__init__.py", "tasks.py"):
        (project / own).write_text("raise SystemExit('the user has a module of this name')")
    variables = os.environ | {"PYTHONPATH": f"{site}:{project}", "PREFECT_API_URL": prefect_api}
    for words in (["init"], ["train"], ["score", "--output", "scored.csv"]):
        subprocess.run([site / "bin" / "rankfold", *words], env=variables, check=True)
    assert (project / "scored.csv").read_text().count("\n") == 144
