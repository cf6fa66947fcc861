"""Tiles on sheets of reference photos, against SAHI and against bare inference."""

import contextlib
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.floor import bare_inference
from benchmarks.measuring import CHECKOUT, SHARED, Measurement, from_empty_store, in_turn, judge
from edgefirst_assets.concurrency.threads import core_count
from edgefirst_assets_tests.photos import write_sheets

MODEL = SHARED / "models/yolov8n_int8.onnx"
SAHI = [CHECKOUT / ".venv-sahi/bin/python", CHECKOUT / "benchmarks/sahi_peer.py"]
SHEETS, FEW_SHEETS = 21, 3
VIEWS = 13  # twelve tiles and the whole sheet


def tiling(scratch: Path, repeats: int) -> None:
    """The run on a few sheets stands for the start-up, and is taken off."""
    many, few = scratch / "many", scratch / "few"
    for project, count in ((many, SHEETS), (few, FEW_SHEETS)):
        write_sheets(SHARED, project / "sessions/sheets", count)
        (project / "edgefirst-assets.toml").write_text(f'[models.m]\npath = "{MODEL}"\ntiles = true\n')
    runs = {
        f"{SHEETS} sheets": partial(from_empty_store, many),
        f"{FEW_SHEETS} sheets": partial(from_empty_store, few),
        "bare inference on the further tiles": partial(_bare, (SHEETS - FEW_SHEETS) * VIEWS),
    }
    whole, start, bare = (each.seconds for each in in_turn(runs, repeats).values())
    judge("times bare inference on the tiles", (whole - start) / bare, at_most=1.2)

    results = json.loads((many / "store/validation_metrics/metrics.json").read_text())
    session = many / "sessions/sheets"
    printed = subprocess.run([*SAHI, MODEL, session], stdout=subprocess.PIPE, check=True).stdout
    theirs = {name: _average_precision(session, rows) for name, rows in json.loads(printed).items()}
    for name, value in theirs.items():
        print(f"  SAHI with {name}: {value:.4f}")
    judge(
        "box.ap, against SAHI's best",
        results["models"]["m"]["metrics"]["box.ap"],
        at_least=max(theirs.values()),
    )


def _bare(count: int) -> Measurement:
    cores = core_count()
    models = [bare_inference(str(MODEL)) for _ in range(cores)]
    for infer in models:
        infer()

    def work(core: int) -> None:
        for _ in range(core, count, cores):
            models[core]()

    started = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))
    return Measurement(time.perf_counter() - started)


def _average_precision(session: Path, results: list[dict[str, object]]) -> float:
    with contextlib.redirect_stdout(None):
        truth = COCO(session / "instances.json")
        scoring = COCOeval(truth, truth.loadRes(results), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return float(scoring.stats[0])
