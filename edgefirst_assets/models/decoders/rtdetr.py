"""RT-DETR: for each query, a normalised cxcywh box with its score and class, or with every class's score."""

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import are_fractions, box_decoder, class_indices, pick
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Head, rows_of
from edgefirst_assets.models.decoders.rfdetr import MOST_QUERIES, fit_logits
from edgefirst_assets.models.settings import Selection

_DEFAULTS = {"fit": "resize"}
_USUAL_QUERIES = 300


def fit(head: Head) -> Decoder | None:
    if len(head.outputs) != 1:
        return fit_logits(head, 0, _DEFAULTS)  # as its authors and Hugging Face export it
    count = len(head.classes)
    output = rows_of(head.outputs[0], 6) or rows_of(head.outputs[0], 4 + count)
    if output is None or output.count > MOST_QUERIES:
        return None

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        rows = output.real(output.read(arrays))
        # With two classes both layouts have six columns, and only class ids are whole numbers throughout.
        has_ids = output.width == 6 and (count != 2 or (abs(rows[:, 5] - rows[:, 5].round()) < 1e-6).all())
        found = pick(rows[:, 4:5] if has_ids else rows[:, 4:], selection)
        ids = class_indices(rows[found.rows, 5], count) if has_ids else found.columns
        return Detections(cxcywh_to_xyxy(rows[found.rows, :4]) * (head.size * 2), found.scores, ids)

    return box_decoder(
        detect,
        needs_nms=False,
        defaults=_DEFAULTS,
        is_refuted_by=lambda arrays: not are_fractions(output.real(output.read(arrays)[:, :4])),
        is_fallback=output.width == 6 or output.count != _USUAL_QUERIES,
    )
