"""A graph that ends as TensorRT's EfficientNMS does, such as YOLOv6's: xyxy in pixels, and classes from 0."""

from edgefirst_assets.models.decoders.candidates import are_fractions, box_decoder, class_indices
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.four_outputs import find_four_outputs
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if (outputs := find_four_outputs(head)) is None:
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        boxes, scores, ids = outputs.above(arrays, selection.score_floor)
        xyxy = boxes * (head.size * 2) if are_fractions(boxes) else boxes
        return Detections(xyxy, scores, class_indices(ids, len(head.classes)))

    return box_decoder(detect, needs_nms=False, is_fallback=True)
