"""ModelPack's and YOLOv5's raw heads: for each stride, a map with a box, objectness and scores per anchor."""

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import cxcywh_to_xyxy
from edgefirst_assets.models.decoders.candidates import box_decoder, pick, sigmoid
from edgefirst_assets.models.decoders.decoder import Decoder, Detections
from edgefirst_assets.models.decoders.head import Arrays, Grid, Head
from edgefirst_assets.models.settings import Selection

_Level = tuple[Grid, NDArray[np.float64]]  # a map, and its anchors' widths and heights in input pixels


def fit(head: Head) -> Decoder | None:
    """Fit a head whose anchors the metadata or `head.anchors` gives."""
    anchors = [np.array(each) for each in head.described.anchors or ()]
    anchors = anchors or [np.reshape(each.info.anchors, (-1, 2)) * head.size for each in head.outputs]
    if len(anchors) != len(head.outputs) or not all(map(len, anchors)):
        return None
    for class_ids in head.class_choices:
        pairs = zip(head.outputs, anchors, strict=True)
        levels = [
            (grid, own) for each, own in pairs if (grid := head.grid(each, len(own) * (5 + len(class_ids))))
        ]
        if len(levels) == len(anchors):
            return _decoder(head, levels, class_ids)
    return None


def _decoder(head: Head, levels: list[_Level], class_ids: NDArray[np.intp]) -> Decoder:
    activate = np.asarray if head.described.activation == "none" else sigmoid

    def detect_level(
        grid: Grid, anchors: NDArray[np.float64], arrays: Arrays, selection: Selection
    ) -> Detections:
        stored = grid.read(arrays).reshape(-1, 5 + len(class_ids))
        rows = np.flatnonzero(activate(grid.real(stored[:, 4])) > selection.score_floor)
        values = activate(grid.real(stored[rows]))
        # With one class, the score is the objectness alone.
        found = pick(values[:, 4:5] * (values[:, 5:] if len(class_ids) > 1 else 1), selection)
        cell, anchor = np.divmod(rows[found.rows], len(anchors))
        places, boxes = np.column_stack(np.divmod(cell, grid.size[0])[::-1]), values[found.rows, :4] * 2
        centres = (boxes[:, :2] - 0.5 + places) * np.divide(head.size, grid.size)
        xyxy = cxcywh_to_xyxy(np.hstack([centres, boxes[:, 2:] ** 2 * anchors[anchor]]))
        return Detections(xyxy, found.scores, class_ids[found.columns])

    def detect(arrays: Arrays, selection: Selection) -> Detections:
        found = [detect_level(*level, arrays, selection) for level in levels]
        return Detections(
            *(
                np.concatenate([vars(each)[name] for each in found])
                for name in ("xyxy", "scores", "class_ids")
            )
        )

    return box_decoder(detect, needs_nms=True)
