"""The explorer's pages on a large archive."""

import contextlib
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measuring import COMMAND, judge

_READING_SECONDS = 5  # the first page, while the server reads the baseline's objects
QUERIES = (
    "label=class+7&outcome=false_alarm",
    "attribute.site=site+3&outcome=missed&size=medium&page=200",
    "change=lost&label=class+9",
    "max_score=0.9&outcome=false_alarm&page=1000",
    "model=old&label=class+7",
    "session=s0042",
)


@contextlib.contextmanager
def explorer_of(project: Path) -> Iterator[tuple[psutil.Popen, str]]:
    """Yield a new explorer's process and its address."""
    command = [COMMAND, "explore", "--port", "0"]
    with psutil.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[4].removesuffix(".")
        finally:
            server.terminate()


def seconds_for(url: str) -> float:
    direct, started = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.perf_counter()
    with direct.open(url) as answer:
        while answer.read(1 << 20):
            pass
    return time.perf_counter() - started


def exploring(project: Path) -> None:
    def seconds(path: str) -> float:
        print(f"  {path}: {(taken := seconds_for(address + path)):.2f} s", flush=True)
        return taken

    with explorer_of(project) as (server, address):
        seconds("/")  # includes starting, and reading the objects
        time.sleep(_READING_SECONDS)
        seconds("/state")
        judge(
            "the slowest filtered page, in seconds",
            max(seconds(f"/objects?{each}") for each in QUERIES),
            at_most=1,
        )
        for path in (
            "/objects.csv",
            "/frame?session=s0042&name=000500",
            "/",
        ):
            seconds(path)
        peak = next(
            line for line in Path(f"/proc/{server.pid}/status").read_text().splitlines() if "VmHWM" in line
        )
        judge("the server's peak resident memory in MB", int(peak.split()[1]) * 1024 / 1e6, at_most=1000)
