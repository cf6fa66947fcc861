"""What the advisory steps add to a first run."""

import shutil
import statistics
import time
from pathlib import Path

from benchmarks.first_run import CASES
from benchmarks.measuring import from_empty_store, judge
from benchmarks.workloads import write_photo_sessions
from edgefirst_assets.concurrency.processes import Worker
from edgefirst_assets.concurrency.threads import core_count
from edgefirst_assets.pipeline.planning import project_plan, session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import run_steps
from edgefirst_assets.text.wording import counted


def advisory(scratch: Path, repeats: int) -> None:
    """Whole runs differ by more than 3%, so these steps are built again by themselves.

    Sessions go to the same workers as in a run. The quickest model makes their share the largest.
    """
    case = CASES["yolov8n-224"]
    for sessions in (1, 20):
        workers = [Worker() for _ in range(min(sessions, core_count()))]
        for worker in workers:
            worker.share_cores(core_count() // len(workers))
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
        for worker in workers:
            worker.stop()
        judge(f"share added, as {counted(sessions, 'session')}", statistics.median(shares), at_most=0.03)


def _advisory_seconds(folder: Path, workers: list[Worker]) -> tuple[float, float]:
    for name in ("session_profile", "outputs"):
        shutil.rmtree(folder / "store" / name)
    config = folder / "edgefirst-assets.toml"
    sessions = list(Project(config).sessions)
    calls = [
        worker.submit(_profiles, config, sessions[at :: len(workers)]) for at, worker in enumerate(workers)
    ]
    of_sessions, plan = max(call.result() for call in calls), project_plan(Project(config))
    _, started = plan.statuses, time.perf_counter()  # a run has its survey already
    run_steps(step for step in plan.steps.values() if not step.gates)
    return of_sessions, time.perf_counter() - started


def _profiles(config: Path, sessions: list[str]) -> float:
    plans = [session_plan(Project(config), name) for name in sessions]  # a run makes these anyway
    started = time.perf_counter()
    for plan in plans:
        plan.steps["session_profile"].ensure()
    return time.perf_counter() - started
