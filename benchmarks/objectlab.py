"""cleanlab's ObjectLab on COCO labels and results. It runs in a venv of its own, and prints its rankings."""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank

labels, results = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
results = [row for row in results if row["score"] >= 0.25]  # it looks at none of the others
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


def ranking(kind, compute, boxes, **settings):
    scores = compute(labels=given, predictions=list(predicted), **settings)
    return [
        (float(score), kind, row["image_id"], row["bbox"])
        for rows, own in zip(boxes, scores, strict=True)
        for row, score in zip(rows, own, strict=True)
        if not np.isnan(score)
    ]


# By default it heeds only scores over 0.95, which small models hardly give, so lower ones are tried too.
rankings, misplaced = {}, ranking("bad_box", rank.compute_badloc_box_scores, truths)
for sure in (0.95, 0.7, 0.5, 0.3):
    suspects = [
        *ranking("missing", rank.compute_overlooked_box_scores, found, high_probability_threshold=sure),
        *ranking("wrong_class", rank.compute_swap_box_scores, truths, high_probability_threshold=sure),
        *misplaced,
    ]
    rankings[sure] = [each[1:] for each in sorted(suspects)]
print(json.dumps(rankings))
