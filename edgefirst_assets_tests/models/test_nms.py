import numpy as np
import pytest
from pycocotools import mask as coco_mask

from edgefirst_assets.imaging.geometry import xywh_to_xyxy
from edgefirst_assets.models.decoders.decoder import Detections
from edgefirst_assets.models.nms import select
from edgefirst_assets.models.settings import Selection


def greedy(xywh, scores, class_ids, selection):
    ious = coco_mask.iou(xywh, xywh, [0] * len(xywh))
    kept = []
    tie = -1 if selection.nms == "agnostic" else 1
    for index in sorted(range(len(scores)), key=lambda index: (-scores[index], tie * index)):
        rivals = [k for k in kept if selection.nms == "agnostic" or class_ids[k] == class_ids[index]]
        if selection.nms == "none" or all(ious[index, rival] <= selection.nms_iou for rival in rivals):
            kept.append(index)
    return kept[: selection.max_detections]


@pytest.mark.parametrize("nms", ["per_class", "agnostic", "none"])
@pytest.mark.parametrize("limit", [1, 20, 300])
@pytest.mark.parametrize("iou", [0.0, 0.45, 0.7])
def test_it_equals_the_textbook_algorithm_with_ties_and_boxes_outside_the_frame(nms, limit, iou):
    rng = np.random.default_rng(limit)
    xywh = rng.uniform((-40, -40, 20, 20), (30, 30, 60, 60), (250, 4))
    scores, class_ids = rng.integers(1, 12, 250) / 12, rng.integers(0, 4, 250)
    selection = Selection(nms=nms, nms_iou=iou, max_detections=limit)
    kept = select(Detections(xywh_to_xyxy(xywh), scores, class_ids), selection)
    assert kept.tolist() == greedy(xywh, scores, class_ids, selection)


def test_a_box_without_area_is_dropped():
    found = Detections(np.array([[5.0, 5, 5, 9], [0, 0, 4, 4]]), np.array([0.9, 0.5]), np.array([0, 0]))
    assert select(found, Selection()).tolist() == [1]
