"""Annotation and prediction tables from a few words, and their way through scoring and pooling."""

import contextlib
import copy
import io
import uuid

import polars as pl
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession
from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.scoring.session import score_session
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.statistics.coco import COCO_STATISTICS
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.results.counts import confusion_cells
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.columns import ANNOTATIONS, PREDICTIONS
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import write_table

SIZE = (200, 100)
A, B, C = [0, 0, 20, 20], [50, 0, 40, 40], [100, 0, 100, 100]


def truth(label, box, **columns):
    return {
        "kind": "object",
        "label": label,
        "box_pixels": list(map(float, box)),
        "area": box[2] * box[3],
        **columns,
    }


def found(label, box, score=0.9, **columns):
    return {"kind": "object", "label": label, "box_pixels": list(map(float, box)), "score": score, **columns}


def table(frames, schema):
    """`frames` holds a list of rows for each frame. A frame is a still unless its rows name it."""
    rows = [
        {"name": f"{index:06}", "size": SIZE, "session": "s", **row}
        for index, frame in enumerate(frames)
        for row in frame or [{}]
    ]
    return pl.DataFrame(rows, schema=schema)


def settings(**changes):
    defaults = {
        "tasks": frozenset({"box"}),
        "model_classes": (),
        "label_offset": 0,
        "aliases": {},
        "window": None,
    }
    session = {name: changes.pop(name) for name in vars(SessionClasses()) if name in changes}
    return ScoringSettings(**defaults | changes, session=SessionClasses(**session))


def session(folder, truths, predictions, name="s", attributes=None, batch=1000, **changes):
    predicted = table(predictions, PREDICTIONS)
    batches = predicted.with_columns(batch=pl.struct("name", "frame").rle_id() // batch).partition_by(
        "batch", include_key=False
    )
    path = folder / f"{uuid.uuid4()}.arrow"
    write_table(path, score_session(table(truths, ANNOTATIONS), batches, settings(**changes)), Stamp({}))
    return ScoredSession(name, path, attributes or {})


def run(models, gate=None, **options):
    options = {"vocabulary": None, "declared": (), "aliases": {}, "incomplete": ()} | options
    return validate(models, gate=gate and Gate.model_validate(gate), **options)


def result(*sessions, threshold=0.25, classes=(), **options):
    return run([ScoredModel("m", threshold, classes, sessions)], **options).models["m"]


def slice_metrics(model):
    return {part.name: part.metrics for part in model.slices}


def coco_frames(dataset, results, masks=False):
    """A COCO data set and its results as two lists of frames, in the order of the image ids."""
    names = {category["id"]: category["name"] for category in dataset["categories"]}
    images = sorted(dataset["images"], key=lambda image: image["id"])
    sizes = {image["id"]: (image["width"], image["height"]) for image in images}
    truths, predictions = ({image_id: [] for image_id in sizes} for _ in range(2))
    reference = _coco(dataset)
    for row in dataset["annotations"]:
        rle = reference.annToRLE(row)["counts"] if masks else None
        truths[row["image_id"]].append(
            truth(names[row["category_id"]], row["bbox"], area=row["area"], iscrowd=bool(row["iscrowd"]))
            | {"size": sizes[row["image_id"]], "rle": rle.decode() if isinstance(rle, bytes) else rle}
        )
    for row in results:
        box = coco_mask.toBbox(row["segmentation"]).tolist() if masks else row["bbox"]
        rle = row["segmentation"]["counts"] if masks else None
        predictions[row["image_id"]].append(
            found(names[row["category_id"]], box, row["score"], rle=rle, size=sizes[row["image_id"]])
        )
    return list(truths.values()), list(predictions.values())


def pycocotools_statistics(dataset, results, task="box", **params):
    with contextlib.redirect_stdout(io.StringIO()):
        reference = _coco(dataset)
        evaluation = COCOeval(
            reference, reference.loadRes(copy.deepcopy(results)), "bbox" if task == "box" else "segm"
        )
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    values = [None if value < 0 else value for value in evaluation.stats]
    return {f"{task}.{name}": value for name, value in zip(COCO_STATISTICS, values, strict=True)}


def _coco(dataset):
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO()
        reference.dataset = copy.deepcopy(dataset) | {"info": {}}
        reference.createIndex()
    return reference


def confusion_of(model, sessions, task):
    """The matrix of a `result` that was pooled from these sessions."""
    scored = ScoredModel(model.name, model.threshold, (), sessions)
    return confusion_cells(ObjectTables.of(Validation({model.name: model}, None), [scored]), model.name, task)
