"""Building the cache from 1080p JPEGs, and reading it."""

import random
import shutil
import time
from pathlib import Path

import cv2

from benchmarks.first_run import CASES, FLOOR
from benchmarks.measuring import Measurement, from_empty_store, in_turn, judge, measure
from benchmarks.workloads import write_photo_sessions
from edgefirst_assets import open_cache
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project

FRAMES = 3000
VALIDATOR_FRAMES = 129  # enough to weigh its cache


def caching(scratch: Path, repeats: int) -> None:
    project = scratch / "ours"
    write_photo_sessions(project, FRAMES, 1, size=(1920, 1080))
    config = project / "edgefirst-assets.toml"
    config.write_text('caches = [{ size = 416, fit = "pad" }]')

    def cache_step() -> Measurement:
        """From the annotations to the published file, fsync included."""
        shutil.rmtree(project / "store", ignore_errors=True)
        annotations, cache = session_plan(Project(config), "s000").steps.values()
        annotations.ensure()
        started = time.perf_counter()
        cache.ensure()
        return Measurement(time.perf_counter() - started)

    times = in_turn(
        {
            "cache step": cache_step,
            "whole command": lambda: from_empty_store(project),
            "bare decode and resize": lambda: measure([*FLOOR, "sessions", 416], project),
        },
        repeats,
    )
    bare = times["bare decode and resize"].seconds
    judge("the cache step's rate over the bare rate", bare / times["cache step"].seconds, at_least=0.75)
    print(f"  the whole command's rate over the bare rate: {bare / times['whole command'].seconds:.2f}")
    (path,) = project.glob("store/lmdb_cache/*/*.db")
    ours, theirs = path.stat().st_size / FRAMES, _validator_bytes_per_frame(scratch / "theirs")
    judge(f"{ours / 1e6:.3f} MB a frame over the validator's {theirs / 1e6:.3f}", ours / theirs, at_most=0.2)
    judge("random cached reads over JPEG decoding", _reading_ratio(path, project), at_least=20)


def _validator_bytes_per_frame(project: Path) -> float:
    case = CASES["yolox-nano"]
    write_photo_sessions(project, VALIDATOR_FRAMES, 1, size=(1920, 1080))
    measure([*case.validator_command(project), "--cache", "cache/val.db"], project)
    return (project / "cache/val.db").stat().st_blocks * 512 / VALIDATOR_FRAMES


def _reading_ratio(path: Path, project: Path) -> float:
    """On one thread. Each cached image is copied, so that its bytes are really read."""
    cache, files = open_cache(path), sorted(project.glob("sessions/*/*.jpg"))[:300]
    order = random.Random(0).sample(range(FRAMES), FRAMES)
    for _ in range(2):  # the first pass warms
        started = time.perf_counter()
        for index in order:
            sample = cache[index]
            _ = sample.image.copy(), sample.boxes, sample.labels
        cached_rate = FRAMES / (time.perf_counter() - started)
    started = time.perf_counter()
    for file in files:
        cv2.imread(str(file))
    decoded_rate = len(files) / (time.perf_counter() - started)
    print(f"  frames a second: {cached_rate:,.0f} cached, {decoded_rate:,.0f} decoded")
    return cached_rate / decoded_rate
