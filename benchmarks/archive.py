"""The second run: archives of 100 and 1,000 sessions of 1,000 frames, with two imported models."""

import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks.exploring import exploring
from benchmarks.measuring import (
    COMMAND,
    MATERIALIZE,
    STOCK,
    Measurement,
    from_empty_store,
    in_turn,
    judge,
    measure,
)
from benchmarks.workloads import write_archive, write_archive_session

SESSIONS, MANY_SESSIONS, FRAMES = 100, 1000, 1000
MODELS = '[models.old]\npredictions = "old"\n[models.new]\npredictions = "new"\n'
GATE = '[gate]\ncandidate = "new"\nbaseline = "old"\nrules = [{ metric = "box.ap", max_drop = 0.02 }]\n'


def archive(scratch: Path, repeats: int) -> None:
    whole, tenth, single = (scratch / name for name in ("whole", "tenth", "single"))
    for project, sessions in ((whole, SESSIONS), (tenth, SESSIONS // 10), (single, 1)):
        write_archive(project, sessions, FRAMES)
        (project / "edgefirst-assets.toml").write_text(MODELS)
    (scratch / "empty.py").write_text("import dagster as dg\n\n@dg.asset\ndef empty() -> None: ...\n")
    first = in_turn({f"first run, {p.name}": lambda p=p: from_empty_store(p) for p in (whole, tenth)}, 1)
    ratio = first["first run, whole"].seconds / first["first run, tenth"].seconds
    judge("time for ten times the sessions", ratio, at_most=11)

    def fix_label() -> Measurement:
        path = whole / "sessions/s0000/instances.json"
        document = json.loads(path.read_text())
        document["annotations"][0]["bbox"][0] += 0.01
        path.write_text(json.dumps(document))
        return measure(STOCK, whole)

    idle = in_turn(
        {
            "one empty asset": lambda: measure(
                [*MATERIALIZE, "-f", "empty.py", "--select", "empty"], scratch
            ),
            "nothing changed": lambda: measure(STOCK, whole),
        },
        max(repeats, 5),
    )
    judge(
        "nothing changed over one empty asset",
        idle["nothing changed"].seconds / idle["one empty asset"].seconds,
        at_most=2,
    )
    own = in_turn({"one such session alone": lambda: from_empty_store(single)}, repeats)[
        "one such session alone"
    ]
    for config in (MODELS, MODELS + GATE):
        (whole / "edgefirst-assets.toml").write_text(config)
        print(f"  {'with' if GATE in config else 'without'} a gate:")
        measure(STOCK, whole)  # a new gate has first to compare all sessions with each other
        changes = in_turn({"session added": partial(add_session, whole), "label fixed": fix_label}, repeats)
        for name, change in changes.items():
            judge(
                f"{name}, seconds beyond the session's own cost",
                change.seconds - own.seconds,
                at_most=3,
            )
        judge("the roll-up's heap in MB", max(change.heap_mb for change in changes.values()), at_most=1500)
    listing(whole, repeats)
    exploring(whole)


def large_archive(scratch: Path, repeats: int) -> None:
    """It takes 30 GB, and most of an hour to build. With `--keep`, that is done once."""
    whole, single = scratch / "whole", scratch / "single"
    for project, sessions in ((whole, MANY_SESSIONS), (single, 1)):
        write_archive(project, sessions, FRAMES)
        (project / "edgefirst-assets.toml").write_text(MODELS + GATE)
    print(f"  bringing the store up to date: {measure(STOCK, whole)}", flush=True)
    (single / "edgefirst-assets.toml").write_text(MODELS)  # one session is too few for a verdict
    own, added = in_turn(
        {
            "one such session alone": lambda: from_empty_store(single),
            "session added": partial(add_session, whole),
        },
        repeats,
    ).values()
    judge("seconds beyond the session's own cost", added.seconds - own.seconds, at_most=20)
    judge("the roll-up's heap in MB", added.heap_mb, at_most=1500)


def add_session(project: Path) -> Measurement:
    write_archive_session(project, len(list((project / "sessions").iterdir())), FRAMES)
    return measure(STOCK, project)


def listing(project: Path, repeats: int) -> None:
    def roll_up() -> Measurement:
        shutil.rmtree(project / "store/validation_metrics")
        return measure(STOCK, project)

    errors = [
        COMMAND,
        "errors",
        "--model",
        "new",
        "--label",
        "class 7",
        "--outcome",
        "false_alarm",
        "--csv",
        "errors.csv",
    ]
    times = in_turn(
        {"roll-up": roll_up, "one class's false alarms": lambda: measure(errors, project)}, repeats
    )
    judge(
        "listing over a roll-up",
        times["one class's false alarms"].seconds / times["roll-up"].seconds,
        at_most=0.2,
    )
