"""What the advisory steps add to a first run."""

import shutil
import statistics
import time
from pathlib import Path

from benchmarks.first_run import CASES
from benchmarks.measuring import from_empty_store, judge
from benchmarks.workloads import write_photo_sessions
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.planning.survey import project_plan
from edgefirst_assets.pipeline.project import Project


def advisory(scratch: Path, repeats: int) -> None:
    """Whole runs differ by more than 3%, so these steps are built again by themselves, one after another.

    The quickest model makes their share the largest.
    """
    case = CASES["yolov8n-224"]
    for sessions in (1, 20):
        folder = scratch / str(sessions)
        write_photo_sessions(folder, case.frames, sessions)
        case.configure(folder)
        shares = []
        for _ in range(repeats):
            whole = from_empty_store(folder).seconds
            for name in ("session_profile", "outputs"):
                shutil.rmtree(folder / "store" / name)
            seconds = _advisory_seconds(Project(folder / "edgefirst-assets.toml"))
            print(
                f"  {whole:.1f} s in all; "
                + ", ".join(f"{name} {each:.2f} s" for name, each in seconds.items())
            )
            shares.append(sum(seconds.values()) / (whole - sum(seconds.values())))
        judge(f"share added, with {sessions} sessions", statistics.median(shares), at_most=0.03)


def _advisory_seconds(project: Project) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for session in [*project.sessions, None]:
        plan = project_plan(project) if session is None else session_plan(project, session)
        _ = session is None and plan.statuses  # a run has its survey already
        for step in (step for step in plan.steps.values() if not step.gates):
            started = time.perf_counter()
            step.ensure()
            seconds[step.name] = seconds.get(step.name, 0) + time.perf_counter() - started
    return seconds
