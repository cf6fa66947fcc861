"""Ultralytics' metadata: ONNX properties, or one file appended to a TFLite model."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from edgefirst_assets.models.model_info import Metadata
from edgefirst_assets.text.decoding import decode_text

_TASKS: dict[str, dict[str, Any]] = {
    "detect": {"decoder": "yolo"},
    "segment": {"decoder": "yolo"},
    "pose": {"decoder": "yolo_pose"},
    "obb": {"decoder": "yolo_obb"},
    "classify": {"decoder": "classifier", "fit": "crop", "crop_fraction": 1.0},
}


def read_ultralytics(embedded: Mapping[str, bytes]) -> Metadata | None:
    document = _document(embedded)
    if "names" not in document:
        return None
    names, task = document["names"], document.get("task")
    if isinstance(names, dict):
        by_index = {int(index): name for index, name in names.items()}
        names = [by_index[index] for index in range(len(names))]
    settings = {"normalize": "unsigned", **_TASKS.get(task or "", {})}
    arguments = document.get("args") or {}
    if document.get("end2end") or arguments.get("nms"):
        settings["decoder"] = f"end2end_{task}" if task in ("pose", "obb") else "end2end"
    if shape := document.get("kpt_shape"):
        settings["keypoint_shape"] = shape
    # Older exports name no head. Their description has the architecture, and then the training data's path.
    architecture = document.get("head") or str(document.get("description")).partition(" trained on")[0]
    if "rtdetr" in architecture.lower():
        settings["decoder"] = "rtdetr"
    if size := document.get("imgsz"):
        settings["size"] = size if isinstance(size, int) else list(reversed(size))
    return Metadata(
        origin="Ultralytics metadata",
        settings=settings,
        classes=tuple(map(str, names)),
        score_floor=arguments.get("conf") if arguments.get("nms") else None,
    )


def _document(embedded: Mapping[str, bytes]) -> dict[str, Any]:
    if "temp_meta.txt" in embedded:
        return dict(ast.literal_eval(decode_text(embedded["temp_meta.txt"])))
    if "metadata.json" in embedded:
        return dict(json.loads(embedded["metadata.json"]))
    if "names" not in embedded:
        return {}
    literals = [key for key in ("names", "imgsz", "end2end", "args", "kpt_shape") if key in embedded]
    document = {key: ast.literal_eval(decode_text(embedded[key])) for key in literals}
    return document | {key: decode_text(embedded.get(key, b"")) for key in ("task", "head", "description")}
