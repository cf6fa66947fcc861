"""Stepping through the end of a long recording in the explorer."""

import statistics
from pathlib import Path

import edgefirst_assets as ea
from benchmarks.exploring import explorer_of, seconds_for
from benchmarks.measuring import SHARED, judge

_VIDEO, _FRAMES, _STEPS = "PETS09-S2L1", 795, 40


def stepping(folder: Path, repeats: int) -> None:
    (folder / "sessions").mkdir()
    (folder / "sessions" / _VIDEO).symlink_to(SHARED / "data/video" / _VIDEO)
    (folder / "edgefirst-assets.toml").write_text("caches = [{ size = 64 }]")
    ea.run(folder)
    medians = {}
    for way, numbers in (
        ("forward", range(_FRAMES - _STEPS, _FRAMES)),
        ("back", range(_FRAMES - 1, _FRAMES - 1 - _STEPS, -1)),
    ):
        times = []
        for _ in range(repeats):
            with explorer_of(folder) as (_, address):
                page = f"{address}/frame?session={_VIDEO}&name={_VIDEO}&frame="
                times += [seconds_for(f"{page}{number}") for number in numbers][1:]
        medians[way] = statistics.median(times)
        mean, longest = statistics.mean(times), max(times)
        print(
            f"  {way}: median {medians[way] * 1e3:.0f} ms, mean {mean * 1e3:.0f}, longest {longest * 1e3:.0f}"
        )
    judge("a step back, as a multiple of a step forward", medians["back"] / medians["forward"], at_most=1.5)
