"""A first run and `val`, against edgefirst-profiler on the same runtime."""

import json
import os
import shutil
import sysconfig
from functools import partial
from pathlib import Path

import polars as pl
import yaml

from benchmarks.measuring import CHECKOUT, COMMAND, SHARED, from_empty_store, in_turn, judge, measure
from benchmarks.workloads import PHOTOS, write_photo_sessions

PROFILER = CHECKOUT / ".venv-profiler/bin/edgefirst-profiler"
MODEL = SHARED / "models/yolov8n_int8.onnx"
FRAMES = 1032
# As root it would take real-time priority. It has no need of the network.
_UNPRIVILEGED = ["unshare", "--net", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def profiler(scratch: Path, repeats: int) -> None:
    scratch.chmod(0o755)
    many, few = scratch / "many", scratch / "few"
    write_photo_sessions(many, FRAMES, 1)
    shutil.copytree(PHOTOS, few / "sessions/s000")
    val = [COMMAND, "val", MODEL, "sessions/s000", "--setting", "multi_label=true", "--out", "out"]
    for project, ours, results in (
        (few, partial(measure, val, few), "out"),
        (many, partial(from_empty_store, many), "store/validation_metrics"),
    ):
        print(f"  {'`val`' if project == few else 'the stock command'}:")
        theirs = partial(measure, _profiler_command(project), project)
        times = in_turn({"ours": ours, "profiler": theirs}, repeats)
        judge("times as fast as the profiler", times["profiler"].seconds / times["ours"].seconds, at_least=1)
        (model,) = json.loads((project / results / "metrics.json").read_text())["models"].values()
        (report,) = (project / "profiler").rglob("metrics.yaml")
        own, other = (
            model["metrics"]["box.ap"],
            yaml.safe_load(report.read_text())["detection"]["summary"]["AP"],
        )
        judge(f"box.ap of {own:.4f}, from the profiler's {other:.4f}", abs(own - other), at_most=0.01)


def _profiler_command(project: Path) -> list[object]:
    """Writes the labels as the profiler reads them: in the group `val`, and by each image's stem."""
    (project / "edgefirst-assets.toml").write_text("")
    measure([COMMAND, "run"], project)
    (project / "edgefirst-assets.toml").write_text(f'[models.m]\npath = "{MODEL}"\nmulti_label = true\n')
    rows = pl.read_ipc(project / "store/annotations/s000.arrow")
    stem = pl.col("file").str.extract(r"([^/]+)\.jpg$")
    rows.select(
        "label",
        "label_index",
        "box2d",
        "size",
        "iscrowd",
        name=stem,
        frame=pl.lit(None, pl.UInt32),
        group=pl.lit("val", pl.Categorical),
    ).write_ipc(project / "labels.arrow")
    (output := project / "profiler").mkdir()
    output.chmod(0o777)
    (runtime,) = Path(sysconfig.get_path("platlib")).glob("onnxruntime/capi/libonnxruntime.so*")
    images = next((project / "sessions").rglob("*.jpg")).parent
    return [
        *(_UNPRIVILEGED if os.geteuid() == 0 else ()),
        *("env", f"ORT_DYLIB_PATH={runtime}", f"HOME={output}", PROFILER, "validate", "--no-publish"),
        *("-m", MODEL, "-i", images, "--ground-truth", "labels.arrow", "-o", output),
    ]
