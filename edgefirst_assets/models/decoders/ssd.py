"""TensorFlow's detection post-process: normalised ymin, xmin, ymax, xmax; classes; scores; their count."""

from edgefirst_assets.classes import BACKGROUND, class_key, is_placeholder
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.decoders.candidates import are_fractions, box_decoder, class_indices
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.four_outputs import find_four_outputs
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if (outputs := find_four_outputs(head)) is None:
        return None
    # Label maps list the background. TFLite's operator leaves it out of its numbering, and the detection
    # API's own graph, known by its names, counts from 1.
    first = int(class_key(head.classes[0]) == BACKGROUND or is_placeholder(head.classes[0]))
    start = int(outputs.classes.info.name.startswith("detection_classes"))

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        boxes, scores, ids = outputs.above(arrays, selection.score_floor)
        if not are_fractions(boxes):
            raise ModelError('its boxes are in pixels, which no SSD gives. Try `decoder = "efficient_nms"`.')
        if start and (ids < start).any():
            raise ModelError(
                'it gave the class 0, and TensorFlow counts from 1. Try `decoder = "efficient_nms"`.'
            )
        classes = first + class_indices(ids - start, len(head.classes) - first)
        return Detections(boxes[:, [1, 0, 3, 2]] * (head.size * 2), scores, classes)

    def is_refuted_by(arrays: Arrays) -> bool:
        return outputs.boxes.info.name.startswith("det_") or not are_fractions(
            outputs.boxes.real(outputs.boxes.read(arrays))
        )

    return box_decoder(
        detect, needs_nms=False, defaults={"fit": "resize"}, version=2, is_refuted_by=is_refuted_by
    )
