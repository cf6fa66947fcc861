import contextlib
import os
import random
import shutil
import signal
import sys
import time

import psutil
import pytest

from edgefirst_assets_tests.processes import running, wait_for, wait_until_gone
from edgefirst_assets_tests.toy import STOCK_COMMAND, numbers, run_command

pytestmark = pytest.mark.slow

RUN = ["edgefirst-assets", "run"]


@pytest.fixture
def undisturbed(toy):
    """The numbers and the files of a whole run, whose store is then removed."""
    for name in "abcd":
        scenes = toy.add_session(name, frames=200)
        toy.write_labels(name, scenes | {"f007": {3: "dog"}})
    expected = numbers(toy.run_steps()), {*toy.files(), "synced_sessions.arrow"}
    shutil.rmtree(toy.store)
    return expected


def outcome(toy):
    return numbers(toy.results()), set(toy.files())


def wait_for_first_output(toy):
    wait_for(lambda: any((toy.store / "findings").iterdir()), "the first output")


def test_twenty_kills_each_followed_by_a_rerun(toy, undisturbed, tmp_path):
    with running(STOCK_COMMAND, toy.folder, tmp_path / "log") as process:
        wait_for_first_output(toy)
        started = time.monotonic()
        assert process.wait() == 0
    writing_seconds = time.monotonic() - started
    chance, killed = random.Random(0), 0
    while killed < 20:
        shutil.rmtree(toy.store)
        with running(STOCK_COMMAND, toy.folder, tmp_path / "log") as process:
            # Most of the kills are aimed at the part of the run that writes.
            if killed % 5:
                wait_for_first_output(toy)
            with contextlib.suppress(psutil.TimeoutExpired):
                assert process.wait(chance.uniform(0, writing_seconds)) == 0
                writing_seconds *= 0.8  # it ended first, so the machine is quicker than it was
                continue
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                workers = process.children(recursive=True)
                (os.kill if killed % 2 else os.killpg)(process.pid, signal.SIGKILL)
                wait_until_gone(workers, 10)
            killed += process.wait() == -signal.SIGKILL
        if killed % 5:
            assert numbers(toy.run_steps()) == undisturbed[0]
            assert {*toy.files(), "synced_sessions.arrow"} == undisturbed[1]
        else:
            assert run_command(STOCK_COMMAND, toy.folder).returncode == 0
            assert outcome(toy) == undisturbed


SLOW_AND_COUNTED = """
import os, time
from edgefirst_assets.captures.frames.loading import SourceFrame
from edgefirst_assets.models.predictor import Predictor

def slow_and_counted(owner, method):
    original = getattr(owner, method)

    def counted(*arguments):
        with open(f"{method}.count", "ab") as file:
            file.write(b".")
        time.sleep(float(os.environ["SECONDS_A_FRAME"]) if method == os.environ["SLOW"] else 0)
        return original(*arguments)

    setattr(owner, method, counted)

slow_and_counted(SourceFrame, "fitted")
slow_and_counted(Predictor, "_predict")
"""


@pytest.mark.parametrize(("method", "seconds", "kill_at"), [("_predict", 0.1, 360), ("fitted", 0.01, 900)])
def test_a_kill_late_in_a_long_session_repeats_few_frames(toy, tmp_path, method, seconds, kill_at):
    """One worker takes at least `seconds` a frame, so 30 seconds' worth is at most that many frames."""
    frames = 1000
    toy.configure("workers = 1")
    toy.add_session("a", frames)
    expected = numbers(toy.run_steps()), {*toy.files(), "synced_sessions.arrow"}
    shutil.rmtree(toy.store)
    (tmp_path / "sitecustomize.py").write_text(SLOW_AND_COUNTED)
    variables, count = {"PYTHONPATH": str(tmp_path), "SLOW": method}, toy.folder / f"{method}.count"
    with running(
        STOCK_COMMAND, toy.folder, tmp_path / "log", SECONDS_A_FRAME=str(seconds), **variables
    ) as run:
        wait_for(lambda: count.stat().st_size >= kill_at, "most of the session")
        workers = run.children(recursive=True)
        os.killpg(run.pid, signal.SIGKILL)
        wait_until_gone(workers, 10)
    assert run_command(STOCK_COMMAND, toy.folder, SECONDS_A_FRAME="0", **variables).returncode == 0
    assert 0 <= count.stat().st_size - frames <= min(30 / seconds, kill_at / 2)
    assert outcome(toy) == expected


@pytest.mark.parametrize("command", [STOCK_COMMAND, RUN], ids=["dagster", "run"])
def test_two_runs_started_together(toy, undisturbed, tmp_path, command):
    log = tmp_path / "log"
    with running(command, toy.folder, log) as one, running(command, toy.folder, log) as other:
        assert (one.wait(), other.wait()) == (0, 0), log.read_text()
    assert outcome(toy) == undisturbed


@pytest.mark.parametrize("command", [STOCK_COMMAND, RUN], ids=["dagster", "run"])
@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_stops_the_workers_and_fails_the_command(toy, undisturbed, tmp_path, command, send, number):
    # While we hold a session's lock the run cannot finish, so only the signal can end it.
    with toy.project().store.lock("d"), running(command, toy.folder, tmp_path / "log") as process:
        wait_for_first_output(toy)
        workers = process.children(recursive=True)
        send(process.pid, number)
        assert process.wait(20) != 0
        assert workers
        wait_until_gone(workers, 10)
    # With its default instance, Dagster's own log-capturing helper prints one.
    assert command == STOCK_COMMAND or "Traceback" not in (tmp_path / "log").read_text()
    assert run_command(command, toy.folder).returncode == 0
    assert outcome(toy) == undisturbed


def test_the_session_of_a_worker_that_dies_is_run_again(toy, undisturbed, tmp_path):
    with running(RUN, toy.folder, tmp_path / "log") as process:
        wait_for_first_output(toy)
        workers = [child for child in process.children() if "popen_loky_posix" in " ".join(child.cmdline())]
        assert workers
        for worker in workers:
            worker.kill()
        assert process.wait() == 0
    assert outcome(toy) == undisturbed


SIGNAL_IN_A_FINALIZER = """
import signal, sys
from edgefirst_assets.cli import main
from edgefirst_assets.pipeline import workers

class Garbage:
    def __del__(self):
        print("Signalled", flush=True)
        signal.raise_signal(signal.SIGTERM)

waiting = workers._next_finished
workers._next_finished = lambda busy: bool(Garbage()) and waiting(busy)
sys.argv[1:] = ["run"]
main()
"""


def test_a_signal_that_comes_during_a_finalizer_is_not_lost(toy, tmp_path):
    toy.add_session("a")
    command, log = [sys.executable, "-c", SIGNAL_IN_A_FINALIZER], tmp_path / "log"
    with toy.project().store.lock("a"), running(command, toy.folder, log) as process:
        assert process.wait(60) != 0
    assert "Signalled" in log.read_text()
