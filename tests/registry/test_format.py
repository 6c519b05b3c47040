"""What a release has stored must open in every later one.

Each `format_N` folder is a version as that format stored it, with the results that it gave then.
Never change one. To add the sample of a new format, run this file in an empty folder, with tests/
on PYTHONPATH.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rankfold.registry import champions, packaging, runs, versions
from rankfold.workspace import claim

HERE = Path(__file__).parent
SAMPLES = sorted(HERE.glob("format_*"))


def restore(sample):
    with claim() as mine, runs.start_run("old", "train", mine, {"data": "table.csv"}) as run:
        with run.artifacts() as folder:
            shutil.copytree(sample / "artifacts", folder, dirs_exist_ok=True)
        tags = json.loads((sample / "tags.json").read_text())
        champions.promote(
            versions.create_version("old", run, packaging.MODEL_PATH, tags), "restored"
        )


def test_the_current_format_has_a_sample():
    assert HERE / f"format_{packaging.FORMAT}" in SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_stored_version_scores_as_it_did_and_can_be_succeeded(rankfold, sample):
    restore(sample)
    batch = sample / "batch.csv"
    assert not rankfold("score", batch, "--model", "old", "-o", "now.csv", "--json").json["drift"]
    then = pd.read_csv(sample / "scored.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[then.columns], then, atol=1e-9)
    assert rankfold("update", batch, "--model", "old", "--json").json["promoted"]


def write_sample():
    from rankfold.config.names import Reference
    from support import factor_table, finish, saved, start

    def table(seed, rows):
        made = factor_table(seed, rows, strengths=(3.0, 1.5), columns=6).round(3).assign(dead=1)
        made.loc[::17, "x1"] = -200
        return made

    sample = HERE / f"format_{packaging.FORMAT}"
    sample.mkdir()
    batch = table(1, 40)
    batch.loc[5, "x2"] += 3
    finish(start("train", saved(table(0, 300), "table.csv"), "--missing=-200"))
    finish(start("score", saved(batch, sample / "batch.csv"), "-o", sample / "scored.csv"))
    version = versions.resolve(Reference("rankfold"))
    (sample / "tags.json").write_text(json.dumps(dict(version.tags), indent=1) + "\n")
    for part in ("model/data", "monitoring", "fit"):
        shutil.copytree(runs.download(version.run_id, part), sample / "artifacts" / part)


if __name__ == "__main__":
    write_sample()
