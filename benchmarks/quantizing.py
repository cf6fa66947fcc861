"""`quantize` on four reference models, against NNCF's quantisation with accuracy control."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.first_run import LABELS
from benchmarks.measuring import CHECKOUT, COMMAND, SHARED, judge, measure
from benchmarks.workloads import PHOTOS

NNCF = [CHECKOUT / ".venv-nncf/bin/python", CHECKOUT / "benchmarks/nncf_peer.py"]
NNCF_SECONDS = 300
MODELS = {  # the file, its settings, the metric, and the drop that is allowed
    "yolox-nano": (
        SHARED / "models/yolox_nano.onnx",
        'decoder = "yolox"\nfit = "pad"\nchannels = "bgr"\nnormalize = "raw"',
        "box.ap",
        0.01,
    ),
    "yolov5n": (SHARED / "models/yolov5n.onnx", "", "box.ap", 0.01),
    "nanodet": (
        SHARED / "models/nanodet_m_320.onnx",
        'decoder = "nanodet"\nfit = "resize"\nchannels = "bgr"\nnormalize = "imagenet"',
        "box.ap",
        0.01,
    ),
    "resnet18": (Path("resnet18.onnx"), 'fit = "crop"\nnormalize = "imagenet"', "class.top1", 0.02),
}
EXPORT_RESNET = """
import timm, torch
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), "resnet18.onnx", dynamo=False, opset_version=17)
"""


def quantizing(name: str, scratch: Path, repeats: int) -> None:
    """One round, since the same inputs give the same model."""
    metric, allowed = MODELS[name][2:]
    config = _write_project(name, scratch)
    measure([COMMAND, "run"], scratch)
    config.write_text(config.read_text() + '[models.int8]\nfrom = "float"\nquantize = true\n')
    ours = measure([COMMAND, "run"], scratch)
    results = _results(scratch)
    chosen = next(each for each in results["made_models"]["int8"]["trials"] if each["chosen"])
    exact, rounded = (results["models"][each]["metrics"] for each in ("float", "int8"))
    print(f"  {metric}: {exact[metric]:.4f} in float, {rounded[metric]:.4f} quantised; {ours}; {chosen}")
    judge(f"the drop in {metric}", exact[metric] - rounded[metric], at_most=allowed)
    judge("seconds for the whole run", ours.seconds, at_most=300)
    judge("its heap in MB", ours.heap_mb, at_most=3000)
    if name == "yolox-nano":
        judge(
            "its share of the float size",
            chosen["megabytes"] / (MODELS[name][0].stat().st_size / 1e6),
            at_most=0.5,
        )
        config.write_text(config.read_text().replace("true", "{ max_float_layers = 0 }"))
        measure([COMMAND, "run"], scratch)
        judge(
            "box.ap with no float layer",
            _results(scratch)["models"]["int8"]["metrics"][metric],
            at_least=0.22,
        )
    _against_nncf(scratch, metric, ours.seconds, chosen["float_layers"])


def _write_project(name: str, scratch: Path) -> Path:
    path, settings, metric, _ = MODELS[name]
    shutil.copytree(SHARED / "data/voc_100/images", scratch / "sessions/voc")
    labels = LABELS
    if name == "resnet18":
        subprocess.run(
            [CHECKOUT / ".venv-makers/bin/python", "-Wignore", "-c", EXPORT_RESNET], cwd=scratch, check=True
        )
        labels = scratch / "labels.txt"  # the reference list starts with a background class
        labels.write_text("\n".join((SHARED / "models/imagenet_labels.txt").read_text().splitlines()[1:]))
    if name == "nanodet":
        plugin = shutil.copytree(CHECKOUT / "examples/nanodet", scratch / "plugin")
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", scratch / "site", plugin],
            check=True,
        )
        os.environ["PYTHONPATH"] = str(scratch / "site")
    (scratch / "sessions/labelled").symlink_to(PHOTOS if metric == "box.ap" else SHARED / "data/imagenet_100")
    config = scratch / "edgefirst-assets.toml"
    config.write_text(f'[models.float]\npath = "{path}"\nlabels = "{labels}"\n{settings}\n')
    return config


def _against_nncf(project: Path, metric: str, seconds: float, float_layers: int) -> None:
    finished = subprocess.run(
        [*NNCF, str(NNCF_SECONDS)],
        cwd=project,
        env=os.environ | {"NNCF_CI": "1"},
        capture_output=True,
        text=True,
    )  # the variable turns its telemetry off
    if finished.returncode:
        raise SystemExit(f"NNCF failed:\n{finished.stderr[-3000:]}")
    theirs = json.loads(finished.stdout.splitlines()[-1])
    command = [
        COMMAND,
        "val",
        "float",
        "sessions/labelled",
        "--config",
        ".",
        "--json",
        "--setting",
        "path=nncf.onnx",
    ]
    scored = json.loads(subprocess.run(command, cwd=project, capture_output=True, check=True).stdout)
    print(f"  NNCF: {theirs}, {metric} {scored['metrics']['float'][metric]:.4f}")
    judge("float layers, against NNCF's", float_layers, at_most=theirs["float_layers"])
    judge("seconds, against NNCF's", seconds, at_most=theirs["seconds"])


def _results(project: Path) -> dict:
    return json.loads((project / "store/validation_metrics/metrics.json").read_text())
