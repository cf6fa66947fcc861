"""What the advisory steps add to a first run."""

import shutil
import statistics
import time
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import loky

from benchmarks.first_run import CASES
from benchmarks.measuring import from_empty_store, judge
from benchmarks.workloads import write_photo_sessions
from edgefirst_assets.parallel import core_count
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.planning.scheduling import run_advisory_steps
from edgefirst_assets.pipeline.planning.survey import project_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.text import counted


def advisory(scratch: Path, repeats: int) -> None:
    """Whole runs differ by more than 3%, so these steps are built again by themselves.

    Sessions go to as many workers as in a run. The quickest model makes the steps' share the largest.
    """
    case, workers = CASES["yolov8n-224"], loky.get_reusable_executor(core_count(), timeout=600)
    for sessions in (1, 20):
        folder = scratch / str(sessions)
        write_photo_sessions(folder, case.frames, sessions)
        case.configure(folder)
        shares = []
        for _ in range(repeats):
            whole = from_empty_store(folder).seconds
            _advisory_seconds(folder, workers)  # a run's processes have imported all this before
            added = _advisory_seconds(folder, workers)
            print(
                f"  {whole:.1f} s in all; of the sessions {added[0]:.2f} s, of the project {added[1]:.2f} s"
            )
            shares.append(sum(added) / (whole - sum(added)))
        judge(f"share added, as {counted(sessions, 'session')}", statistics.median(shares), at_most=0.03)


def _advisory_seconds(folder: Path, workers: Executor) -> tuple[float, float]:
    for name in ("session_profile", "outputs"):
        shutil.rmtree(folder / "store" / name)
    config, started = folder / "edgefirst-assets.toml", time.perf_counter()
    list(workers.map(partial(_profile, config), Project(config).sessions))
    of_sessions, plan = time.perf_counter() - started, project_plan(Project(config))
    _, started = plan.statuses, time.perf_counter()  # a run has its survey already
    run_advisory_steps(plan)
    return of_sessions, time.perf_counter() - started


def _profile(config: Path, session: str) -> None:
    session_plan(Project(config), session).steps["session_profile"].ensure()
