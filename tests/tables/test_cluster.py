"""Training and scoring on real Dask workers, each a process of its own, on loopback."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.engines import Cluster
from rankfold.tables import open_table
from support import factor_table, require, saved

try:
    import distributed
except ImportError:
    distributed = None


@pytest.fixture(scope="module")
def client():
    require(distributed, "the dask extra is not installed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def kill_a_worker_in_mid_run(client, marker, trigger):
    """The first worker to finish two tasks while `trigger` matches a file dies at once."""
    folder = Path.cwd()

    class Kill(distributed.WorkerPlugin):
        name, finished = "kill", 0

        def transition(self, key, start, finish, **_):
            self.finished += finish == "memory" and any(folder.glob(trigger))
            if self.finished >= 2 and not (folder / marker).exists():
                (folder / marker).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2)
    client.register_plugin(Kill())


@pytest.mark.parametrize("name", ["table.parquet", "table.csv"])
def test_a_killed_worker_changes_neither_the_model_nor_the_output(rankfold, client, name):
    table = factor_table(rows=3000).assign(tag=[f"r{row}" for row in range(3000)])
    if name.endswith(".csv"):
        table.to_csv(name, index=False)
    else:
        table.to_parquet(name, row_group_size=300)
    cluster = [
        f"--dask-scheduler={client.scheduler.address}",
        "--memory-mb=0.01",
        "--set=input.chunk_mb=0.03",
    ]

    here = rankfold("train", name, "--model=here", "--json").json
    rankfold("score", name, "--model=here", "--output=here.csv")
    kill_a_worker_in_mid_run(client, "killed-in-training", name)
    there = rankfold("train", name, "--model=there", "--json", *cluster).json
    kill_a_worker_in_mid_run(client, "killed-in-writing", ".there.csv*/**/0")
    rankfold("score", name, "--model=there", "--output=there.csv", *cluster)

    assert len([*Path().glob("killed-*")]) == 2
    assert there["n_components"] == here["n_components"] == 3
    found, expected = pd.read_csv("there.csv"), pd.read_csv("here.csv")
    assert found.tag.tolist() == table.tag.tolist()
    features = ["pc1", "pc2", "pc3"]
    np.testing.assert_allclose(found[features], expected[features], atol=5e-3)


def test_workers_give_categories_the_same_codes(client, tmp_path):
    path = str(saved(factor_table(rows=900).sort_values("label"), tmp_path / "table.csv"))
    settings = InputSettings(categories=True, chunk_mb=0.04, spool=tmp_path)
    here = open_table(path, settings)
    with open_table(path, settings, Cluster(client.scheduler.address)) as there:
        assert there.inputs.levels == here.inputs.levels != {}
        assert there.fingerprint == here.fingerprint
