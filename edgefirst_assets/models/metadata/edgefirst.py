"""EdgeFirst's metadata, unversioned or of `schema_version` 2."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.model_info import Metadata, Role, TensorInfo
from edgefirst_assets.text.decoding import decode_text

_NEWEST_SCHEMA = 2
_NAMES = ("edgefirst", "edgefirst.json", "edgefirst.yaml")
_NMS = {"class_agnostic": "agnostic", "class_aware": "per_class"}
_DECODERS = {"yolov5": "yolov5", "yolov8": "yolo", "yolo11": "yolo", "yolo26": "yolo"}
_ROLES: dict[str, Role] = {
    "boxes": "boxes",
    "boxes_xy": "centres",
    "boxes_wh": "sizes",
    "scores": "scores",
    "masks": "unused",  # ModelPack's class ids, which repeat its `segmentation`
    "classes": "classes",
    "mask_coefficients": "coefficients",
    "mask_coefs": "coefficients",
    "protos": "prototypes",
    "segmentation": "semantic",
}


def read_edgefirst(embedded: Mapping[str, bytes]) -> Metadata | None:
    text = next((decode_text(embedded[name]) for name in _NAMES if name in embedded), None)
    if text is None:
        return None
    document = json.loads(text) if text.lstrip().startswith("{") else yaml.safe_load(text)
    if int(document.get("schema_version", 1)) > _NEWEST_SCHEMA:
        raise ModelError(
            f"its EdgeFirst metadata has schema {document['schema_version']}, and this release reads up to "
            f"{_NEWEST_SCHEMA}. Upgrade edgefirst-assets, or import the model's `predictions`."
        )
    validation, model, image, dataset = (
        document.get(part) or {} for part in ("validation", "model", "input", "dataset")
    )
    nms, channels = document.get("nms"), image.get("cameraadaptor")
    settings = {
        "size": _size(image.get("shape")),
        "fit": validation.get("preprocessing"),
        "channels": "grey" if channels == "gray" else channels,
        "normalize": validation.get("normalization"),
        "decoder": "end2end" if model.get("end2end") else _DECODERS.get(document.get("decoder_version")),
        "nms": "none" if validation.get("nms") == "none" or model.get("end2end") else _NMS.get(nms, nms),
        "nms_iou": validation.get("iou"),
        "score_floor": validation.get("score"),
    }
    if (tiling := document.get("tiling") or {}).get("mode") == "tiled":
        settings |= _tiled_settings(tiling, validation)
    outputs = document.get("outputs") or []
    kinds = {each.get("type") for each in outputs}
    is_modelpack = any(each.get("decoder") == "modelpack" for each in outputs)
    has_corners = is_modelpack or "classes" in kinds or settings["decoder"] == "end2end"
    head = {"boxes": "xyxy" if has_corners else "cxcywh"}
    if is_modelpack:  # its boxes are corners, in tensors that could pass for YOLO's
        settings["decoder"] = "table" if "boxes" in kinds else "anchors" if "detection" in kinds else None
    elif document.get("decoder_version") == "yolo26" and "detections" in kinds:
        settings["decoder"], head = "end2end", {"boxes": "xyxy"}
    elif document.get("decoder_version") == "yolo26" and "detection" in kinds and "end2end" not in model:
        head = {}  # its head may be end to end or not, which the values show
    return Metadata(
        origin="EdgeFirst metadata",
        settings={key: value for key, value in settings.items() if value is not None},
        classes=tuple(map(str, dataset.get("classes") or ())),
        outputs=tuple(_tensors(outputs, {})),
        head=head if outputs else {},
    )


def _tiled_settings(tiling: Mapping[str, Any], validation: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a model that is deployed on tiles, with edgefirst-profiler's defaults."""
    grid, per_tile = tiling.get("grid") or {}, tiling.get("per_tile") or {}
    overlap = validation.get("tiled_overlap", grid.get("min_overlap", 0.1))
    return {
        "tiles": {"overlap": overlap, "whole_frame": False, "merge": "ios"},
        "score_floor": validation.get("tiled_score", per_tile.get("score", 0.05)),
        "nms_iou": per_tile.get("iou", validation.get("iou")),
    }


def _size(shape: list[Any] | None) -> list[int] | None:
    if not shape or len(shape) != 4 or not all(isinstance(side, int) and side > 0 for side in shape[1:]):
        return None
    height, width = shape[2:] if shape[1] <= 4 else shape[1:3]
    return [width, height]


def _tensors(outputs: list[dict[str, Any]], parent: dict[str, Any]) -> Iterator[TensorInfo]:
    """Yield the physical output tensors. Schema 2 nests those that a logical output was split into."""
    for output in outputs:
        if output.get("outputs"):
            yield from _tensors(output["outputs"], output)
            continue
        quantization = output.get("quantization") or (0.0, 0)
        if isinstance(quantization, dict):
            quantization = quantization["scale"], quantization.get("zero_point") or 0
        scales, zero_points = (set(each) if isinstance(each, list) else {each} for each in quantization[:2])
        if len(scales) != 1 or len(zero_points) != 1:
            raise ModelError("an output is quantised per channel. Export it with one scale per tensor.")
        yield TensorInfo(
            name=output.get("name") or "",
            shape=tuple(side if isinstance(side, int) else -1 for side in output.get("shape") or ()),
            dtype=output.get("dtype") or "",
            scale=scales.pop(),
            zero_point=zero_points.pop(),
            role=_ROLES.get(output.get("type") or parent.get("type", "")),
            anchors=output.get("anchors") or parent.get("anchors") or (),
            normalized=output.get("normalized", parent.get("normalized")),
            activated=_activated({**parent, **output}),
        )


def _activated(output: dict[str, Any]) -> bool | None:
    if output.get("activation_applied") == "sigmoid":
        return True
    return False if output.get("activation_required") == "sigmoid" else None
