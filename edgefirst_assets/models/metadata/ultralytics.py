"""Ultralytics' metadata: ONNX properties, or one file appended to a TFLite model."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from edgefirst_assets.models.model_info import Metadata
from edgefirst_assets.text.decoding import decode_text

_BAKED_FLOOR = 0.25
_HARMLESS_FLOOR = 0.01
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
    arguments, warnings = document.get("args") or {}, []
    if document.get("end2end") or arguments.get("nms"):
        settings["decoder"] = f"end2end_{task}" if task in ("pose", "obb") else "end2end"
    if shape := document.get("kpt_shape"):
        settings["keypoint_shape"] = shape
    if document.get("head") == "RTDETRDecoder" or "rtdetr" in str(document.get("description")).lower():
        settings["decoder"] = "rtdetr"
    elif arguments.get("nms") and (floor := float(arguments.get("conf") or _BAKED_FLOOR)) > _HARMLESS_FLOOR:
        warnings.append(
            f"It was exported with nms=True, which drops every score under {floor:g}, so its AP is lower "
            "than the network's. To compare AP, export it with conf=0.001, or without NMS."
        )
    if size := document.get("imgsz"):
        settings["size"] = size if isinstance(size, int) else list(reversed(size))
    return Metadata(
        origin="Ultralytics metadata",
        settings=settings,
        classes=tuple(map(str, names)),
        warnings=tuple(warnings),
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
