"""Sessions spread over two real Celery workers, with the instance that deploy/ describes."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import dagster as dg
import pytest

from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.processes import free_port, running, wait_for
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, numbers, run_command

pytestmark = pytest.mark.cluster

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return found or unavailable(f"{name} is not installed")


@pytest.fixture
def postgres_url(tmp_path):
    port, log = free_port(), tmp_path / "postgres.log"
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        create = [program("initdb"), "--no-sync", "-E", "UTF8", "-A", "trust", "-U", "dagster", "-D", folder]
        subprocess.run(create, cwd=folder, user=user, check=True, capture_output=True)
        serve = [program("postgres"), "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder]
        with running(serve, folder, log, user=user):
            wait_for(lambda: "ready to accept" in log.read_text(), "Postgres")
            yield f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"


@pytest.fixture
def redis_url(tmp_path):
    port = free_port()
    serve = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(serve, tmp_path, tmp_path / "redis.log"):
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "Redis")
        yield f"redis://127.0.0.1:{port}/0"


def test_sessions_land_on_both_workers_and_give_the_local_metrics(
    toy, tmp_path, postgres_url, redis_url, monkeypatch
):
    for name in "abcdef":
        scenes = toy.add_session(name, frames=20)
        toy.write_labels(name, scenes | {"f007": {3: "dog"}})
    local = numbers(toy.run_steps())
    shutil.rmtree(toy.store)

    home = shutil.copytree(DEPLOY, tmp_path / "home")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    monkeypatch.setenv("EDGEFIRST_POSTGRES_URL", postgres_url)
    monkeypatch.setenv("EDGEFIRST_REDIS_URL", redis_url)
    logs = {name: tmp_path / f"{name}.log" for name in ("one", "two")}
    with dg.DagsterInstance.get() as instance, contextlib.ExitStack() as workers:
        for name, log in logs.items():
            start = [
                "dagster-celery",
                "worker",
                "start",
                "-A",
                "dagster_celery.app",
                "-y",
                home / "celery.yaml",
            ]
            workers.enter_context(running([*start, "-n", name, "--", "--concurrency=1"], tmp_path, log))
        wait_for(lambda: all(" ready." in log.read_text() for log in logs.values()), "the workers")

        finished = run_command(STOCK_COMMAND, toy.folder)
        assert finished.returncode == 0, finished.stdout
        assert numbers(toy.results()) == local
        runs = instance.get_runs(dg.RunsFilter(job_name="process_session"))
        assert sorted(run.tags["dagster/partition"] for run in runs if run.is_success) == list("abcdef")
        assert all("succeeded in" in log.read_text() for log in logs.values())

        toy.configure(models=MODEL + MODEL.replace("models.toy", "models.twin"))
        toy.labels("a").write_text("{")
        finished = toy.cli("run")
        assert finished.returncode == 3, finished.stdout
        assert (toy.results()["models"]["twin"]["frames"], toy.states()["a"]) == (100, "failed")
