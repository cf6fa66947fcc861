"""Finding YOLOX-nano's settings, finding a coarse layer in it, and mending its int8 twin."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.first_run import CASES, LABELS
from benchmarks.measuring import SHARED, judge
from benchmarks.workloads import PHOTOS
from edgefirst_assets_tests.diagnosis.quantising import SPREAD, convolutions, quantise, round_weights

YOLOX = CASES["yolox-nano"]


def diagnosis(scratch: Path, repeats: int) -> None:
    shutil.copytree(SHARED / "data/voc_100/images", scratch / "sessions/voc")
    (scratch / "sessions/coco").symlink_to(PHOTOS)
    twin, coarse, tensors = (scratch / name for name in ("twin.onnx", "coarse.onnx", "calibration"))
    models = {
        "bare": (YOLOX.model, ""),
        "float": (YOLOX.model, YOLOX.settings),
        "twin": (twin, YOLOX.settings),
    }
    tables = (
        f'[models.{name}]\npath = "{path}"\nlabels = "{LABELS}"\n{keys}\n'
        for name, (path, keys) in models.items()
    )
    (scratch / "edgefirst-assets.toml").write_text("".join(tables))

    def ran(*words: str) -> tuple[str, float]:
        started, command = time.perf_counter(), [sys.executable, "-m", "edgefirst_assets", *words]
        printed = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stdout
        return printed, time.perf_counter() - started

    def score(model: str, *settings: str) -> float:
        printed, _ = ran("val", model, "sessions/coco", "--config", ".", "--json", *settings)
        return json.loads(printed)["metrics"][model]["box.ap"]

    printed, seconds = ran("inspect", "bare", "--find-settings", "--json")
    found = [f"--setting={key}={value}" for key, value in json.loads(printed)["settings"].items()]
    judge("seconds to find the settings", seconds, at_most=60)
    judge("their distance from the reference AP of 0.3009", abs(score("bare", *found) - 0.3009), at_most=0.01)

    ran("export", "calibration", "--model", "float", "--count", "100", tensors.name)
    quantise(YOLOX.model, twin, tensors, per_channel=True)
    printed, seconds = ran("diagnose", "twin", "float", "--json")
    advice, names = json.loads(printed), convolutions(YOLOX.model)
    spared = advice["leave_in_float"]
    print(f"  float {advice['baseline_value']:.4f}, int8 {advice['candidate_value']:.4f}; {seconds:.0f} s")
    judge("convolutions left in float", len(set(spared) & set(names)), at_most=12)
    quantise(YOLOX.model, twin, tensors, per_channel=True, nodes_to_exclude=spared)
    judge("the mended twin's loss", advice["baseline_value"] - score("twin"), at_most=0.015)

    # The coarse layer has to stand out among all the others, which are quantised as advised.
    hits = 0
    for name in (names[index] for index in SPREAD):
        round_weights(YOLOX.model, coarse, {name: 2})
        quantise(coarse, twin, tensors, per_channel=True, nodes_to_exclude=spared)
        first, second, *_ = json.loads(ran("diagnose", "twin", "float", "--json")[0])["layers"]
        print(f"  {name}: first {first['name']} at {first['error']:.3f}, then {second['error']:.3f}")
        hits += first["name"] == name
    judge("coarse layers that are named first", hits, at_least=len(SPREAD))
