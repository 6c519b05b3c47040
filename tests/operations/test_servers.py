"""Our Prefect server, and the ways of reaching one."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rankfold import engines
from rankfold.errors import RankfoldError
from rankfold.flows.recovery import project_tag
from rankfold.registry.store import client
from rankfold.runtime.guard import is_local
from support import factor_table, finish, prefect_records, saved, stand_in, start, wait_for


def test_only_the_servers_own_pages_and_programs_are_local():
    assert is_local("127.0.0.1:4200", None)
    assert is_local("localhost:9000", "http://localhost:9000")
    for origin in ("http://other.test", "null", "http://127.0.0.1:8000", ""):
        assert not is_local("127.0.0.1:4200", origin)
    for host in ("other.test:4200", "127.0.0.1.other.test", "localhost@other.test", ""):
        assert not is_local(host, None)


def test_the_short_lived_server_refuses_a_foreign_host_or_origin(prefect_api):
    def status(**headers):
        address = f"{prefect_api}/flows/filter"
        return httpx.post(address, headers=headers, trust_env=False, timeout=60).status_code

    assert status() == status(Origin=prefect_api.removesuffix("/api")) == 200
    assert status(Host="other.test") == status(Origin="http://other.test") == 403
    events = prefect_api.replace("http", "ws", 1) + "/events/in"
    with pytest.raises(InvalidStatus, match="403"):
        connect(events, origin="http://other.test", proxy=None)


@pytest.mark.slow
def test_a_proxy_is_not_asked_for_our_own_server_and_the_exit_is_clean(project, monkeypatch):
    # As on Python 3.14, where this start method is the default and tracks semaphores.
    program = "import multiprocessing; multiprocessing.set_start_method('forkserver')\n"
    program += "from rankfold.cli.main import main; main()"
    with stand_in(lambda request: (502, b"")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        words = [sys.executable, "-c", program, "validate", saved(factor_table(), "table.csv")]
        done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, proxy.requests) == (0, []), done.stderr
    assert "go to" not in done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("healthy", [(), ("/api/hello",), ("/api/hello", "/api/admin/version")])
def test_a_prefect_server_that_answers_503_gives_one_message(rankfold, monkeypatch, healthy):
    def answer(request):
        return (200, b'"3.10.0"') if request.path in healthy else (503, b"{}")

    with stand_in(answer) as server:
        monkeypatch.setenv("PREFECT_API_URL", f"{server.url}/api")
        said = rankfold("validate", saved(factor_table(), "table.csv"), status=1).err
    assert f"The Prefect server at {server.url}/api failed" in said
    assert "503" in said


def test_a_profile_that_leads_elsewhere_is_named(project, prefect_api, monkeypatch):
    api = prefect_api.replace("://", "://me:SECRET@")
    Path("profiles.toml").write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{api}"')
    monkeypatch.setenv("PREFECT_PROFILES_PATH", "profiles.toml")
    said = finish(start("validate", saved(factor_table(), "table.csv"))).err
    assert f"at {api.replace('me:SECRET', '***')}, as your Prefect profile says" in said


def test_the_secrets_of_a_url_are_stored_nowhere(rankfold, prefect_api):
    table = factor_table().to_csv(index=False).encode()
    with stand_in(lambda request: (200, table) if "good" in request.path else (404, b"")) as web:
        url = web.url.replace("://", "://SECRET1:two SECRET2@") + "/{}.csv?auth=SECRET3&SECRET4"
        shown = [
            rankfold("train", url.format("good"), "--json", tasks=True),
            rankfold("score", url.format("good"), "-o", "scored.csv", "--json"),
            rankfold("train", url.format("absent"), status=2, tasks=True),
        ]
    assert "SECRET3" in web.requests[0].path
    records = [prefect_records(prefect_api, kind) for kind in ("flow_runs", "logs", "artifacts")]
    assert "SECRET" not in str([shown, records, prefect_records(prefect_api, "task_runs")])
    for file in Path().rglob("*"):
        assert file.is_dir() or b"SECRET" not in file.read_bytes(), file


def test_tasks_have_no_tags_since_prefect_keeps_a_thread_for_each_set(rankfold, prefect_api):
    rankfold("validate", saved(factor_table(), "table.csv"), tasks=True)
    ours = {"flow_runs": {"tags": {"all_": [project_tag()]}}}
    tasks = wait_for(lambda: prefect_records(prefect_api, "task_runs", **ours), "the tasks")
    assert not any(task["tags"] for task in tasks)


def test_pruning_deletes_only_this_projects_runs_from_a_shared_server(rankfold, prefect_api):
    from prefect import flow

    from rankfold.runtime.prefect_records import prune_flow_runs
    from rankfold.runtime.servers import connected

    with connected(prefect_api):
        theirs = flow(lambda: None)(return_state=True).state_details.flow_run_id
    run_id = rankfold("train", saved(factor_table(), "table.csv"), "--json").json["run_id"]
    ours = {"flow_run_id": {"any_": [client().get_run(run_id).data.tags["prefect_flow_run"]]}}
    assert prefect_records(prefect_api, "artifacts", artifacts=ours)
    between = datetime.now(UTC)
    rankfold("validate", "table.csv")
    assert [prune_flow_runs(between), prune_flow_runs(between)] == [1, 0]
    assert not prefect_records(prefect_api, "artifacts", artifacts=ours)
    assert prune_flow_runs(datetime.now(UTC)) == 1
    assert prefect_records(prefect_api, "flow_runs", flow_runs={"id": {"any_": [str(theirs)]}})


@pytest.mark.slow
def test_a_cluster_without_workers_is_reported(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(engines, "_WORKER_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(RankfoldError, match="has had no worker"),
    ):
        engines.Cluster(cluster.scheduler_address).map_merge(abs, [1, 2], max, "Summing")
