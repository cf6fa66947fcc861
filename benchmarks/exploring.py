"""The explorer's pages on a large archive."""

import subprocess
import time
import urllib.request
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


def exploring(project: Path) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def seconds(path: str) -> float:
        started = time.perf_counter()
        with direct.open(f"{address}{path}") as answer:
            while answer.read(1 << 20):
                pass
        print(f"  {path}: {(taken := time.perf_counter() - started):.2f} s", flush=True)
        return taken

    with psutil.Popen(
        [COMMAND, "explore", "--port", "0"], cwd=project, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[4].removesuffix(".")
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
                line
                for line in Path(f"/proc/{server.pid}/status").read_text().splitlines()
                if "VmHWM" in line
            )
            judge("the server's peak resident memory in MB", int(peak.split()[1]) * 1024 / 1e6, at_most=1000)
        finally:
            server.terminate()
