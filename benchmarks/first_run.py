"""Runs from an empty store, against edgefirst-validator and the floor."""

import json
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.measuring import (
    CHECKOUT,
    COMMAND,
    SHARED,
    VALIDATOR,
    from_empty_store,
    in_turn,
    judge,
    measure,
)
from benchmarks.workloads import PHOTOS, write_photo_sessions

FLOOR = [sys.executable, CHECKOUT / "benchmarks/floor.py"]
LABELS = SHARED / "models/coco_labels.txt"


@dataclass(frozen=True)
class Case:
    file: str
    side: int
    frames: int
    settings: str = ""
    validator_options: tuple[str, ...] = ()

    @property
    def model(self) -> Path:
        return SHARED / "models" / self.file

    def configure(self, project: Path) -> None:
        config = f'[models.m]\npath = "{self.model}"\nlabels = "{LABELS}"\nnms = "per_class"\n{self.settings}'
        (project / "edgefirst-assets.toml").write_text(config)

    def validator_command(self, project: Path) -> list[object]:
        """Exports the sessions as the dataset that the validator reads."""
        if not (project / "dataset").exists():
            measure([sys.executable, "-m", "edgefirst_assets", "export", "dataset", "dataset"], project)
        options = ["-e", "cpu", "-w", "0", "--model-labels", LABELS, *self.validator_options]
        return [VALIDATOR, self.model, "dataset", *options]


CASES = {
    "yolov8n-224": Case("yolov8n_full_integer_quant_224.tflite", 224, 5000),
    "yolox-nano": Case(
        *(
            "yolox_nano.onnx",
            416,
            5000,
            'decoder = "yolox"\nfit = "pad"\nchannels = "bgr"\nnormalize = "raw"',
        ),
        validator_options=("-p", "pad", "-n", "raw"),
    ),
    "yolov8n-640": Case("yolov8n-int8.tflite", 640, 1000),
    "yolov8n-seg": Case("yolov8n-seg-int8.tflite", 640, 1000),
}


def first_run(case: Case, scratch: Path, repeats: int) -> None:
    write_photo_sessions(scratch, case.frames, 1)
    case.configure(scratch)
    times = in_turn(
        {
            "the stock command": lambda: from_empty_store(scratch),
            "`run`": lambda: from_empty_store(scratch, [COMMAND, "run"]),
            "floor": lambda: measure([*FLOOR, "sessions", case.side, case.model], scratch),
            "the validator": lambda: measure(case.validator_command(scratch), scratch),
        },
        repeats,
    )
    floor, theirs = times.pop("floor"), times.pop("the validator")
    for name, ours in times.items():
        judge(f"{name}, in seconds, against 1.1 floors plus 6", ours.seconds, at_most=1.1 * floor.seconds + 6)
    what = f"times as fast as the validator, which takes {theirs.seconds / floor.seconds:.2f} floors"
    judge(what, theirs.seconds / times["the stock command"].seconds, at_least=2.5)
    check_scores(case, scratch / "reference")


def check_scores(case: Case, project: Path) -> None:
    """On the reference photos themselves. Their marked copies are other pictures, with other scores."""
    (project / "sessions").mkdir(parents=True)
    (project / "sessions/photos").symlink_to(PHOTOS)
    case.configure(project)
    from_empty_store(project)
    reference = json.loads((SHARED / "data/reference_scores.json").read_text())[PHOTOS.name][case.file]
    results = json.loads((project / "store/validation_metrics/metrics.json").read_text())
    for task, statistics in reference.items():
        value = results["models"]["m"]["metrics"][f"{task}.ap"]
        judge(f"{task}.ap of {value:.4f}, from the reference", abs(value - statistics[0]), at_most=0.005)


def splitting(scratch: Path, repeats: int) -> None:
    """The same frames as one session and as twenty, and a tenth of them, with the quickest model."""
    case = CASES["yolov8n-224"]
    shapes = {"one": (case.frames, 1), "twenty": (case.frames, 20), "a tenth": (case.frames // 10, 1)}
    for name, (frames, sessions) in shapes.items():
        write_photo_sessions(scratch / name, frames, sessions)
        case.configure(scratch / name)
    times = in_turn({name: lambda name=name: from_empty_store(scratch / name) for name in shapes}, repeats)
    pair = times["one"].seconds, times["twenty"].seconds
    judge("the slower of one and twenty sessions over the quicker", max(pair) / min(pair), at_most=1.2)
    judge("time for ten times the frames", times["one"].seconds / times["a tenth"].seconds, at_most=11)


def memory(scratch: Path, repeats: int) -> None:
    """A worker's heap for 5,000 and for 50,000 frames with outlines. The larger takes 15 GB of disk."""
    case = CASES["yolov8n-224"]
    sizes = {f"{frames:,} frames": frames for frames in (case.frames, 10 * case.frames)}
    for name, frames in sizes.items():
        write_photo_sessions(scratch / name, frames, 1)
        case.configure(scratch / name)
    times = in_turn({name: partial(from_empty_store, scratch / name) for name in sizes}, repeats)
    short, long = (each.worker_heap_mb for each in times.values())
    judge(f"a worker's heap of {long:.0f} MB over one of {short:.0f} MB", long / short, at_most=1.25)
