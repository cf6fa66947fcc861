"""How time and memory grow with the objects on a frame, and how soon input past a limit is refused."""

import json
import math
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.measuring import COMMAND, Measurement, judge, measure
from edgefirst_assets.schema.limits import MAX_CLASSES, MAX_LABEL_BYTES, MAX_OBJECTS_ON_A_FRAME

SIDE, FRAMES, CROWDS = 2000, 400, (50, 500, 5000)
MEMORY_CAP_KB = 4 << 20
CONFIG = """\
[models.new]
predictions = "new"
[models.old]
predictions = "old"
[gate]
candidate = "new"
baseline = "old"
scope = "recorded"
rules = [{ metric = "box.recall", max_drop = 0.5 }]
"""


def write_project(folder: Path, frames: int, objects: int, classes: int = 2) -> Path:
    """Objects fill each frame's grid. Each model misplaces some of its results."""
    (session := folder / "sessions/crowd").mkdir(parents=True)
    random, across = np.random.default_rng(0), math.ceil(math.sqrt(objects))
    for number in range(frames):
        Image.new("L", (SIDE, SIDE), number % 256).save(session / f"{number}.png", compress_level=1)
    step = SIDE / across
    boxes = [
        [round(n % across * step, 1), round(n // across * step, 1), *[round(0.8 * step, 1)] * 2]
        for n in range(objects)
    ]
    rows = [
        {"image_id": frame, "category_id": (frame * objects + n) % classes, "bbox": box}
        for frame in range(frames)
        for n, box in enumerate(boxes)
    ]
    document = {
        "images": [{"id": number, "file_name": f"{number}.png"} for number in range(frames)],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(classes)],
        "annotations": [row | {"id": number} for number, row in enumerate(rows)],
    }
    (session / "labels.json").write_text(json.dumps(document))
    for model in ("new", "old"):
        shifts, scores = step * 0.4 * (random.random(len(rows)) < 0.2), random.random(len(rows)).round(3)
        results = [
            row | {"bbox": [row["bbox"][0] + shift, *row["bbox"][1:]], "score": score}
            for row, shift, score in zip(rows, shifts.tolist(), scores.tolist(), strict=True)
        ]
        (folder / model).mkdir()
        (folder / model / "crowd.json").write_text(json.dumps(results))
    (folder / "edgefirst-assets.toml").write_text(CONFIG)
    return folder


def first_page(project: Path) -> Measurement:
    """The server's work for the page alone, without its start."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with psutil.Popen(
        [COMMAND, "explore", "--port", "0"], cwd=project, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[4].removesuffix(".")
            direct.open(f"{address}/style.css").read()
            started, before = time.perf_counter(), sum(server.cpu_times()[:2])
            direct.open(address).read()
            seconds, cpu = time.perf_counter() - started, sum(server.cpu_times()[:2]) - before
            return Measurement(seconds, server.memory_info().rss / 1e6, cpu_seconds=cpu)
        finally:
            server.terminate()


def crowds(folder: Path, repeats: int) -> None:
    """Each project has ten times the last one's objects on a frame. One round is enough for such a ratio."""
    for frames, counts in ((FRAMES, CROWDS[:2]), (FRAMES // 10, CROWDS[1:])):
        found = []
        for objects in counts:
            project = write_project(folder / f"{frames}-{objects}", frames, objects)
            run, errors = (measure([COMMAND, command], project) for command in ("run", "errors"))
            found.append({"run": run, "errors": errors, "the first page": first_page(project)})
            print(
                f"  {frames} frames of {objects:,}:",
                "; ".join(f"{k} {v}" for k, v in found[-1].items()),
                flush=True,
            )
        for name, few in found[0].items():
            judge(f"{name}, times the CPU", found[1][name].cpu_seconds / few.cpu_seconds, at_most=12)
            judge(f"{name}, times the memory", found[1][name].heap_mb / few.heap_mb, at_most=12)


def refusals(folder: Path, repeats: int) -> None:
    large = write_project(folder / "a label file", 1, 1)
    with (large / "sessions/crowd/labels.json").open("ab") as file:
        file.write(b" " * MAX_LABEL_BYTES)
    projects = [
        large,
        write_project(folder / "objects on a frame", 1, MAX_OBJECTS_ON_A_FRAME + 1),
        write_project(folder / "classes", 1, 10, MAX_CLASSES + 1),
    ]
    for project in projects:
        capped = ["bash", "-c", f'ulimit -v {MEMORY_CAP_KB}; exec "$0" run', COMMAND]
        seconds = measure(capped, project, exit_codes=(3,)).seconds
        if "limit" not in (project / "store/validation_metrics/summary.md").read_text():
            raise SystemExit(f"{project} was not refused for a limit.")
        judge(f"seconds to refuse too much of {project.name}", seconds, at_most=5)
