"""The decoders by the name that the `decoder` setting takes."""

from collections.abc import Callable

from edgefirst_assets.models.decoders import (
    classifier,
    detr,
    end2end,
    multitask,
    semantic,
    ssd,
    yolo,
    yolo_strides,
    yolov5,
    yolox,
)
from edgefirst_assets.models.decoders.decoder import Decoder
from edgefirst_assets.models.decoders.head import Head

_DECODERS: tuple[tuple[str, Callable[[Head], Decoder | None]], ...] = (
    ("yolo", yolo.fit),
    ("yolo", yolo_strides.fit),
    ("yolov5", yolov5.fit),
    ("yolox", yolox.fit),
    ("end2end", end2end.fit),
    ("ssd", ssd.fit),
    ("detr", detr.fit),
    ("semantic", semantic.fit),
    ("classifier", classifier.fit),
)


def fit_decoders(head: Head) -> dict[str, Decoder]:
    """Every decoder that accounts for all of the outputs, alone or together with a semantic map."""
    return {name: decoder for name, fit in _DECODERS if (decoder := fit(head) or multitask.fit(head, fit))}
