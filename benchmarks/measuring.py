"""Time whole commands, and watch their memory."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("EDGEFIRST_ASSETS_SHARED", CHECKOUT.parent / "shared"))
VALIDATOR = CHECKOUT / ".venv-validator6/bin/edgefirst-validator"
DAGSTER = Path(sys.executable).with_name("dagster")
COMMAND = DAGSTER.with_name("edgefirst-assets")
MATERIALIZE = [DAGSTER, "asset", "materialize"]
STOCK = [*MATERIALIZE, "-m", "edgefirst_assets.definitions", "--select", "synced_sessions,validation_metrics"]

_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Measurement:
    seconds: float
    heap_mb: float = 0  # the largest heap of any one process: resident memory that no file backs
    worker_heap_mb: float = 0  # the same among the processes that the command started
    cpu_seconds: float = 0  # of the command and its workers

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU-s, {self.heap_mb:,.0f} MB"


def measure(command: Sequence[object], folder: Path, *, exit_codes: Sequence[int] = (0,)) -> Measurement:
    variables = {
        key: value
        for key, value in os.environ.items()
        if key not in ("DAGSTER_HOME", "EDGEFIRST_ASSETS_CONFIG")
    }
    os.sync()  # an earlier command's writes must not be charged to this one
    with tempfile.TemporaryFile() as log:
        started, ended = time.perf_counter(), threading.Event()
        own_heaps, worker_heaps = [0], [0]
        process = psutil.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=variables | {"DAGSTER_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

        def watch() -> None:
            while not ended.wait(_SAMPLE_SECONDS):
                with contextlib.suppress(psutil.Error):
                    for member in (process, *process.children(recursive=True)):
                        memory = member.memory_info()
                        heaps = own_heaps if member is process else worker_heaps
                        heaps.append(memory.rss - getattr(memory, "shared", 0))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        code = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - started
        ended.set()
        if code not in exit_codes:
            log.seek(0)
            raise SystemExit(f"{command} exited with {code}:\n{log.read().decode()[-4000:]}")
    heaps = max(own_heaps + worker_heaps) / 1e6, max(worker_heaps) / 1e6
    return Measurement(seconds, *heaps, usage.ru_utime + usage.ru_stime)


def from_empty_store(project: Path, command: Sequence[object] = STOCK) -> Measurement:
    shutil.rmtree(project / "store", ignore_errors=True)
    return measure(command, project)


def in_turn(contenders: Mapping[str, Callable[[], Measurement]], repeats: int) -> dict[str, Measurement]:
    """Median time and peak heap. Taking turns spreads a noisy neighbour over all contenders."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    medians = {
        name: Measurement(
            statistics.median(turn[name].seconds for turn in rounds),
            max(turn[name].heap_mb for turn in rounds),
            max(turn[name].worker_heap_mb for turn in rounds),
            statistics.median(turn[name].cpu_seconds for turn in rounds),
        )
        for name in contenders
    }
    for name, median in medians.items():
        each = ", ".join(f"{turn[name].seconds:.1f}" for turn in rounds)
        print(f"  {name}: {median} (rounds: {each})", flush=True)
    return medians


def judge(what: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least:.4g}" if at_most is None else f"at most {at_most:.4g}"
    print(f"  {'met   ' if met else 'MISSED'} {what}: {value:.4g} (target: {target})", flush=True)
