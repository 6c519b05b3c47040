import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prefect import flow

from rankfold import score, train
from rankfold.config.loading import dotted
from rankfold.errors import ConfigError, DataError
from rankfold.runtime.servers import connected
from support import factor_table, prefect_records, processes_in, saved, wait_for

NOTEBOOK = """
import asyncio, psutil, rankfold
async def cell():
    rankfold.train("table.csv")
    rows = rankfold.score("table.csv").frame.shape[0]
    print(rows, sum("prefect" in each.cmdline()[-1] for each in psutil.Process().children()))
asyncio.run(cell())
"""


def test_options_are_settings_by_their_last_name_or_in_their_section():
    options = {"keep": "label", "fit": {"scaling": "none"}, "groups": "lot", "query": "q"}
    assert dotted(options) == {
        "input.keep": ["label"],
        "fit.scaling": "none",
        "groups": "lot",
        "input.query": "q",
    }


def test_a_wrong_call_is_refused_before_any_server_starts(project):
    with pytest.raises(ConfigError, match=r"from the call.*fit\.scaling"):
        train(factor_table(), fit={"scalling": "none"})
    with pytest.raises(ConfigError, match="from a ndarray"):
        score(np.eye(3))
    assert list(project.iterdir()) == []


def test_frames_and_files_give_the_same_features(rankfold, prefect_api):
    table = factor_table()
    trained = train(table, "frames", n_components=3)
    assert (trained.version, trained.n_components) == (1, 3)
    assert repr(trained) == trained.summary
    assert "&lt;b&gt;" in replace(trained, summary="<b>")._repr_html_()

    batch = table.iloc[::-3].assign(label="PRIVATE").rename_axis("row")
    rankfold("score", saved(batch, "batch.parquet"), "--model", "frames", "-o", "command.parquet")
    expected = pd.read_parquet("command.parquet")
    scored = score(batch, model="frames").frame
    pd.testing.assert_frame_equal(scored, expected.set_axis(batch.index), check_dtype=False)
    arrow = pa.Table.from_pandas(batch, preserve_index=False)
    for data in (pl.from_arrow(arrow), arrow, Path("batch.parquet")):
        result = score(data, "frames", output="out.parquet")
        pd.testing.assert_frame_equal(result.frame, expected, check_dtype=False)
    with pytest.raises(DataError, match="x5"):
        score(batch.iloc[:, :3], "frames")
    assert "PRIVATE" not in str(prefect_records(prefect_api, "flow_runs"))


def test_inside_a_users_flow_they_are_its_subflows(project, prefect_api):
    @flow
    def theirs():
        train(factor_table())
        return len(score(factor_table(1, rows=50)).frame)

    with connected(prefect_api):
        state = theirs(return_state=True)
    assert state.result() == 50
    below = {"parent_flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}
    wait_for(lambda: len(prefect_records(prefect_api, "flow_runs", flow_runs=below)) == 2, "both")
    assert not Path(".rankfold/prefect.db").exists()


@pytest.mark.slow
def test_a_notebook_needs_no_server_and_keeps_the_one_that_starts(project, monkeypatch):
    monkeypatch.delenv("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL")
    monkeypatch.delenv("MLFLOW_LOGGING_LEVEL", raising=False)
    saved(factor_table(), "table.csv")
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("600 1\n", "")
    assert processes_in(project) == []
