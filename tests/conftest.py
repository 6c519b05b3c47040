import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from rankfold.privacy import disable_telemetry
from support import Output, free_port, require

# Whatever the developer has configured, tests touch only stores and servers of their own.
for name in list(os.environ):
    if name.startswith(("RANKFOLD_", "PREFECT_", "MLFLOW_", "AWS_")):
        del os.environ[name]
_home = tempfile.TemporaryDirectory(prefix="rankfold-tests-")
os.environ["PREFECT_HOME"] = _home.name
os.environ["XDG_CACHE_HOME"] = _home.name
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
disable_telemetry()

# Each starts a server or a browser.
_SLOW_FIXTURES = {"prefect_api", "postgres_url", "s3", "browser", "cluster", "spark"}


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how many runs the kill test kills")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_unconfigure():
    _home.cleanup()


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables in ../shared/data are not on this machine")
    return folder


@pytest.fixture(scope="session")
def postgres_url():
    """A real PostgreSQL server on loopback that asks for a password."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    require(initdb, "PostgreSQL is not installed")
    programs = Path(initdb).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    port, password = free_port(), "test-only-password"

    with tempfile.TemporaryDirectory(prefix="rankfold-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        run(
            "initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"
        )
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield f"postgresql+psycopg://tester:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One real Prefect server for all the tests that are not about starting one."""
    from rankfold.runtime.servers import Child

    with contextlib.chdir(tmp_path_factory.mktemp("prefect")):
        server = Child("Prefect", "prefect_server")
    with server:
        yield f"{server.first_line()}/api"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to work in."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def rankfold(project, prefect_api, monkeypatch, capsys):
    """Runs the command in this process, which spares its imports, and checks its exit status."""
    from rankfold.cli.main import run

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)

    def command(*words, status=0):
        capsys.readouterr()
        found = run([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == status, err
        assert "Traceback" not in err
        return Output(out, err)

    return command
