"""The config files that Hugging Face's and timm's tools keep beside a model. Planning imports this."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.models.model_info import Metadata
from edgefirst_assets.text.decoding import decode_text

_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
_OUTPUT_FOLDER = "onnx"
_DECODERS = {
    "detr": "detr",
    "yolos": "detr",
    "table-transformer": "detr",
    "rt_detr": "rtdetr",
    "d_fine": "rtdetr",
}


def side_files(model: Path) -> list[Path]:
    """Return the config files of a model that is named as those tools name it, like `model_int8.onnx`."""
    folder = model.parent.parent if model.parent.name == _OUTPUT_FOLDER else model.parent
    paths = [folder / name for name in (_CONFIG, _PREPROCESSOR)] if model.stem.startswith("model") else []
    return [path for path in paths if path.is_file()]


def read_side_files(embedded: Mapping[str, bytes]) -> Metadata | None:
    config, processor = (_document(embedded.get(name)) for name in (_CONFIG, _PREPROCESSOR))
    if timm := config.get("pretrained_cfg"):
        side = timm["input_size"][-1]
        settings = {
            "fit": "crop",
            "crop_fraction": side / int(side / timm.get("crop_pct", 0.875)),  # it rounds the larger size down
            "interpolation": f"{'cubic' if timm.get('interpolation') == 'bicubic' else 'linear'}_antialias",
            "normalize": {"mean": timm["mean"], "std": timm["std"]},
            "size": timm["input_size"][:0:-1],
        }
        return Metadata(origin=_CONFIG, settings=settings, classes=tuple(config.get("label_names", ())))
    if "id2label" not in config:
        return None
    names = {int(number): name for number, name in config["id2label"].items()}
    classes = tuple(names.get(number, "N/A") for number in range(max(names) + 1))
    settings = _preprocessing(processor) if processor else {}
    if decoder := _DECODERS.get(config.get("model_type", "").removesuffix("_v2")):
        settings["decoder"] = decoder
    return Metadata(origin=f"{_CONFIG} and {_PREPROCESSOR}", settings=settings, classes=classes)


def _document(content: bytes | None) -> dict[str, Any]:
    document = json.loads(decode_text(content)) if content else None
    return document if isinstance(document, dict) else {}


def _preprocessing(processor: Mapping[str, Any]) -> dict[str, Any]:
    normalize: object = "unsigned" if processor.get("do_rescale", True) else "raw"
    if processor.get("do_normalize", True) and "image_mean" in processor:
        normalize = {"mean": processor["image_mean"], "std": processor["image_std"]}
    settings: dict[str, Any] = {"normalize": normalize, "fit": "resize"}
    size, crop = (_sides(processor.get(key)) for key in ("size", "crop_size"))
    if crop and size and processor.get("do_center_crop"):
        return settings | {"fit": "crop", "size": crop, "crop_fraction": min(1, min(crop) / min(size))}
    if "crop_pct" in processor:
        settings |= {"fit": "crop", "crop_fraction": processor["crop_pct"]}
    return settings | ({"size": size} if size else {})


def _sides(size: Any) -> list[int] | None:
    if not isinstance(size, dict):
        return [size, size] if isinstance(size, int) else None
    return [size["width"], size["height"]] if "width" in size else _sides(size.get("shortest_edge"))
