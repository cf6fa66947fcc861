"""What a session costs beyond its frames: many of three frames each."""

import shutil
from pathlib import Path

from benchmarks.archive import MODELS
from benchmarks.first_run import CASES
from benchmarks.measuring import COMMAND, Measurement, from_empty_store, in_turn, judge, measure
from benchmarks.workloads import write_archive, write_photo_sessions

FEW, MANY, RESTORED, UNSEEN, FRAMES = 10, 110, 1000, 20, 3


def tiny(scratch: Path, repeats: int) -> None:
    """With the quickest model, whose inference on the three photos is counted too."""
    for count in (FEW, MANY):
        write_photo_sessions(scratch / str(count), FRAMES * count, count)
        CASES["yolov8n-224"].configure(scratch / str(count))
    times = in_turn(
        {f"{n} sessions": lambda n=n: from_empty_store(scratch / str(n)) for n in (FEW, MANY)}, repeats
    )
    few, many = (each.cpu_seconds for each in times.values())
    judge("CPU-seconds for each further session", (many - few) / (MANY - FEW), at_most=0.15)


def restored(scratch: Path, repeats: int) -> None:
    """As in CI: the sessions and the store are copies, so no file has the signature that is remembered."""
    project, copy = scratch / "project", scratch / "copy"
    write_archive(project, RESTORED, FRAMES)
    (project / "edgefirst-assets.toml").write_text(MODELS)
    measure([COMMAND, "run"], project)

    def first() -> Measurement:
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(project, copy)
        return measure([COMMAND, "run"], copy)

    times = in_turn({"first": first, "next": lambda: measure([COMMAND, "run"], copy)}, repeats)
    judge(
        "the first run's CPU time over the next's",
        times["first"].cpu_seconds / times["next"].cpu_seconds,
        at_most=2,
    )


def new_instance(scratch: Path, repeats: int) -> None:
    """The store is current, but Dagster's instance has never heard of its sessions."""
    write_photo_sessions(scratch, FRAMES * UNSEEN, UNSEEN)
    CASES["yolov8n-224"].configure(scratch)
    measure([COMMAND, "run"], scratch)

    def deleted() -> Measurement:
        shutil.rmtree(scratch / "store/dagster")
        return measure([COMMAND, "run"], scratch)

    times = in_turn({"deleted": deleted, "unchanged": lambda: measure([COMMAND, "run"], scratch)}, repeats)
    judge("deleted over unchanged", times["deleted"].seconds / times["unchanged"].seconds, at_most=1.5)
