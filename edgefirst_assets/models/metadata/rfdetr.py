"""RF-DETR's metadata, in the ONNX property `rfdetr_inference`."""

import json
from collections.abc import Mapping

from edgefirst_assets.models.model_info import Metadata

_NAME = "rfdetr_inference"


def read_rfdetr(embedded: Mapping[str, bytes]) -> Metadata | None:
    if _NAME not in embedded:
        return None
    document = json.loads(embedded[_NAME])
    # COCO's ids have gaps, and start at 1.
    names = {int(number): name for number, name in document.get("class_id_to_name", {}).items()}
    names = names or dict(enumerate(document["class_names"]))
    settings = {
        "decoder": "rfdetr",
        "fit": "resize",
        "normalize": {"mean": document["means"], "std": document["stds"]},
        "multi_label": True,  # it takes the best of all queries' and classes' scores
        "max_detections": document.get("num_select", 300),
    }
    classes = tuple(names.get(number, "N/A") for number in range(max(names, default=-1) + 1))
    return Metadata(origin="RF-DETR metadata", settings=settings, classes=classes)
