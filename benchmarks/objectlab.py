"""cleanlab's ObjectLab on COCO labels and results. It runs in a venv of its own, and prints its first 50."""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank

labels, results = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
images = [each["id"] for each in labels["images"]]
number = {each["id"]: index for index, each in enumerate(labels["categories"])}


def corners(row):
    left, top, width, height = row["bbox"]
    return [left, top, left + width, top + height]


truths = [
    [row for row in labels["annotations"] if row["image_id"] == id and not row["iscrowd"]] for id in images
]
found = [
    sorted((row for row in results if row["image_id"] == id), key=lambda row: number[row["category_id"]])
    for id in images
]
given = [
    {
        "bboxes": np.array([*map(corners, rows)], np.float32).reshape(-1, 4),
        "labels": np.array([number[row["category_id"]] for row in rows], int),
    }
    for rows in truths
]
predicted = np.empty((len(images), len(number)), object)
for index, rows in enumerate(found):
    for category, place in number.items():
        own = [[*corners(row), row["score"]] for row in rows if row["category_id"] == category]
        predicted[index, place] = np.array(own, np.float32).reshape(-1, 5)

suspects = []
for kind, compute, boxes in (
    ("missing", rank.compute_overlooked_box_scores, found),
    ("wrong_class", rank.compute_swap_box_scores, truths),
    ("bad_box", rank.compute_badloc_box_scores, truths),
):
    for rows, scores in zip(boxes, compute(labels=given, predictions=list(predicted)), strict=True):
        if len(scores) == len(rows):
            suspects += [
                (float(score), kind, row["image_id"], row["bbox"])
                for row, score in zip(rows, scores, strict=True)
                if not np.isnan(score)
            ]
print(json.dumps([each[1:] for each in sorted(suspects)[:50]]))
