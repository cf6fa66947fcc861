"""DETR: for each query, logits whose last means no object, and a normalised cxcywh box."""

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import box_decoder, pick, softmax
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, rows_of
from edgefirst_assets.models.decoders.parts import find_parts
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if len(head.outputs) != 2:
        return None
    parts = find_parts(head.outputs, {"boxes": 4, "scores": len(head.classes) + 1}, rows_of)
    if parts is None:
        return None
    boxes, logits = parts["boxes"], parts["scores"]

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        found = pick(softmax(logits.output.real(logits.read(arrays)))[:, :-1], selection)
        xyxy = cxcywh_to_xyxy(boxes.real(arrays, found.rows)) * (head.size * 2)
        return Detections(xyxy, found.scores, found.columns)

    return box_decoder(detect, needs_nms=False)
