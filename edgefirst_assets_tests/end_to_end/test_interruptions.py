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


SIGNAL_AT_A_BAD_MOMENT = """
import gc, signal, sys
from dagster import DagsterEvent, DagsterInstance
from loky.backend.synchronize import SemLock
from sqlalchemy.engine.default import DefaultDialect
from edgefirst_assets.cli import main
from edgefirst_assets.orchestration import assets
from edgefirst_assets.pipeline import workers

def send():
    print("Signalled", flush=True)
    signal.raise_signal(signal.SIGTERM)

class Garbage:
    def __del__(self):
        send()

def send_in_a_library(raises=None):
    try:
        send()
    except BaseException:
        if raises:
            raise raises

def after(owner, name, action):
    original = getattr(owner, name)

    def once(*arguments, **options):
        setattr(owner, name, original)
        result = original(*arguments, **options)
        action()
        return result

    setattr(owner, name, once)

gc.disable()  # or a collection might release a forgotten lock
{moment}
sys.argv[1:] = ["run"]
main()
"""


def assert_stops_quietly(toy, log, moment):
    command = [sys.executable, "-c", SIGNAL_AT_A_BAD_MOMENT.format(moment=moment)]
    with running(command, toy.folder, log) as process:
        assert process.wait(60) == 130, log.read_text()
    assert "Signalled" in log.read_text()
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("after(workers, 'wait', Garbage)", id="in a finalizer"),
        pytest.param("after(workers, 'wait', send_in_a_library)", id="swallowed"),
        pytest.param("after(workers, 'wait', lambda: send_in_a_library(ImportError))", id="made an error"),
        pytest.param(
            "after(workers, 'take_helper', lambda: after(workers.Worker, 'submit', send))",
            id="as a worker gets its session",
        ),
        pytest.param(
            "after(assets, 'RunOptions', lambda: after(SemLock, '__enter__', send))",
            id="while loky holds a lock",
        ),
    ],
)
def test_a_signal_ends_a_run_that_waits(toy, tmp_path, moment):
    toy.add_session("a")
    with toy.project().store.lock("a"):
        assert_stops_quietly(toy, tmp_path / "log", moment)


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param(
            "after(assets, 'run_project', lambda: after(DefaultDialect, 'do_close', send))",
            id="while Dagster closes its database",
        ),
        pytest.param(
            "after(assets, '_output', lambda: after(DagsterInstance, 'handle_new_event', send))",
            id="between computing and storing",
        ),
        pytest.param(
            "after(DagsterEvent, 'job_success', send)",
            id="after the last step",
        ),
        pytest.param(
            "signal.signal(signal.SIGINT, signal.SIG_IGN); after(DagsterEvent, 'job_success', send)",
            id="after the last step of a shell's background job",
        ),
    ],
)
def test_a_signal_in_dagsters_own_code_stops_the_command(toy, tmp_path, moment):
    toy.add_session("a")
    assert_stops_quietly(toy, tmp_path / "log", moment)


CTRL_C_AS_A_WORKER_STARTS = """
import signal, sys

if any("popen_loky_posix" in argument for argument in sys.orig_argv):
    print("Signalled", flush=True)
    signal.raise_signal(signal.SIGINT)
"""


def test_a_worker_that_is_starting_leaves_ctrl_c_to_its_parent(toy, tmp_path):
    toy.add_session("a")
    (tmp_path / "sitecustomize.py").write_text(CTRL_C_AS_A_WORKER_STARTS)
    result = run_command(RUN, toy.folder, PYTHONPATH=str(tmp_path))
    assert "Signalled" in result.stdout
    assert "Traceback" not in result.stdout
    assert result.returncode == 0


A_FORK_IS_STOPPED = """
import os, signal
from edgefirst_assets.concurrency.interrupts import remembering_interrupts

signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
with remembering_interrupts():
    if os.fork() == 0:
        signal.raise_signal(signal.SIGTERM)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_plugin_may_stop_a_process_that_it_forked(tmp_path):
    result = run_command([sys.executable, "-c", A_FORK_IS_STOPPED], tmp_path)
    assert (result.returncode, result.stdout) == (0, "7\n")
