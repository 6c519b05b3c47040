import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from rankfold.privacy import disable_telemetry
from rankfold.runtime import prefect_internals
from rankfold.runtime.servers import Child
from support import Output, free_port, require, tethered, wait_for

# Whatever the developer has configured, tests touch only stores and servers of their own.
for name in list(os.environ):
    if name.startswith(("RANKFOLD_", "PREFECT_", "MLFLOW_", "AWS_")):
        del os.environ[name]
_home = tempfile.TemporaryDirectory(prefix="rankfold-tests-")
os.environ["PREFECT_HOME"] = _home.name
os.environ["XDG_CACHE_HOME"] = _home.name
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# The command sets this before it imports Prefect, but here Prefect may be imported first.
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
disable_telemetry()

# Each starts a server or a browser, or works on a whole real table.
_SLOW_FIXTURES = {
    "prefect_api",
    "postgres_url",
    "s3",
    "browser",
    "cluster",
    "client",
    "spark",
    "example",
    "shared_data",
}


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="how many runs the kill test kills")
    parser.addoption("--commands", type=int, default=4, help="how many commands run at once")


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
def s3_server(tmp_path_factory):
    """SeaweedFS on loopback, with a bucket named `models`: a client, and the variables for one."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    require(weed := shutil.which("weed"), "SeaweedFS, an S3-compatible server, is not installed")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    address = f"http://127.0.0.1:{port}"
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "test-only-key"}
    options = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    options += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", f"-dir={folder}"]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16", "-s3"]
    options += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    with contextlib.chdir(folder):
        server = tethered("S3", weed, "server", *options, **keys)
    with server:
        client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=address,
            config=Config(retries={"max_attempts": 0}),
            **{name.lower(): value for name, value in keys.items()},
        )

        def bucket():
            with contextlib.suppress(BotoCoreError, ClientError):
                return client.create_bucket(Bucket="models")

        wait_for(bucket, "the S3 server")
        endpoints = {"AWS_ENDPOINT_URL": address, "MLFLOW_S3_ENDPOINT_URL": address}
        yield client, {**keys, **endpoints, "AWS_DEFAULT_REGION": "us-east-1"}


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A boto3 client. For this test, s3:// leads to its server."""
    client, variables = s3_server
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return client


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One real Prefect server for all the tests that are not about starting one."""
    with contextlib.chdir(tmp_path_factory.mktemp("prefect")):
        server = Child("Prefect", "prefect_server")
    with server:
        yield f"{server.first_line()}/api"
        prefect_internals.flush()  # or else the exit waits a minute to send logs to no server


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to work in."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def rankfold(project, prefect_api, monkeypatch, capsys):
    """Runs the command in this process, which spares its imports, and checks its exit status.

    Steps are Prefect tasks only if `tasks`: recording those is most of a small run's work.
    """
    from rankfold.cli.main import run
    from rankfold.tasks.step import steps_folded

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)

    def command(*words, status=0, tasks=False):
        capsys.readouterr()
        with steps_folded(not tasks):
            found = run([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == status, err
        assert "Traceback" not in err
        return Output(out, err)

    return command
