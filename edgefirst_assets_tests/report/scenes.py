"""Made-up sessions and predictions, scored and pooled by the product, as a report's contents."""

import base64
import io
import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from PIL import Image

from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.config import Gate
from edgefirst_assets.imaging.masks import encode_class_map, polygons_to_rle
from edgefirst_assets.metrics.pooling.pool import ScoredModel, ScoredSession
from edgefirst_assets.metrics.scoring.session import score_session
from edgefirst_assets.metrics.validation import validate
from edgefirst_assets.report.contents import ReportContents, SessionEntry
from edgefirst_assets.report.focus import Focus, focus_of
from edgefirst_assets.report.sections.explaining import explain
from edgefirst_assets.results.counts import with_lost_objects
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.schema.columns import ANNOTATIONS, FINDINGS, PREDICTIONS
from edgefirst_assets.storage.hashing import hash_file
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import with_categories, write_table
from edgefirst_assets_tests.metrics.builders import settings

SIZE = (270, 180)
AWKWARD = '<img src=x onerror="a()"> $x^$ *a* | 行人 \x07 &amp;'
LEFT, RIGHT, SKY = (20, 90, 60, 60), (180, 90, 60, 60), (110, 10, 40, 30)
GATE = Gate(candidate="new", baseline="old", rules=[{"metric": "box.recall", "max_drop": 0.1, "min": 0.2}])


def thing(label, box, score=None, **columns):
    left, top, right, bottom = box[0], box[1], box[0] + box[2], box[1] + box[3]
    rle = polygons_to_rle([[left, top, right, top, right, bottom, left, bottom]], SIZE)
    row = {"kind": "object", "label": label, "box_pixels": list(map(float, box)), "area": box[2] * box[3]}
    return {**row, "rle": rle, "score": score, **columns}


def class_map(right_half):
    indices = np.zeros(SIZE[::-1], np.uint8)
    indices[:, SIZE[0] // 2 :] = right_half
    return {"kind": "semantic", "mask": encode_class_map(indices)}


@dataclass
class Scene:
    """Every frame of every session has the same truths, and gets the same rows from a model."""

    truths: list
    models: dict
    classes: tuple = ("car", "bus")
    tasks: tuple = ("box",)
    sessions: tuple = ("a", "b", "c")
    gate: Gate | None = None
    settings: dict = field(default_factory=dict)

    def contents(self, folder):
        own = {"tasks": frozenset(self.tasks), "model_classes": self.classes, "semantic_labels": self.classes}
        scoring = settings(**own | self.settings)
        entries, scored = [], {model: [] for model in self.models}
        for number, name in enumerate(self.sessions):
            entry = self._session(folder / str(number), name, scoring)
            entries.append(entry)
            for model, path in entry.predictions.items():
                scored[model].append(ScoredSession(name, path.with_suffix(".records"), entry.attributes))
        models = [
            ScoredModel(name, 0.5, scoring.model_classes, sessions) for name, sessions in scored.items()
        ]
        validation = validate(
            models,
            vocabulary=None,
            declared=self.classes,
            aliases=scoring.aliases,
            gate=self.gate,
            incomplete=[],
        )
        audit = {"release": "1.0", "settings": {"classes": self.classes}}
        objects = ObjectTables.of(validation, models)
        contents = ReportContents(
            validation=with_lost_objects(validation, objects),
            focus=Focus(validation),
            evidence=validation.coverage.to_json(),
            sessions=entries,
            objects=objects,
            findings=FINDINGS.to_frame(),
            aliases=scoring.aliases,
            scores_group=lambda group: True,
            audit=audit,
        )
        focus = focus_of(contents, objects)
        return replace(contents, focus=focus, explanation=explain(contents, objects, focus))

    def _session(self, folder, name, scoring):
        folder.mkdir(parents=True)
        image = Image.new("RGB", SIZE, (60, 60, 60))
        image.putpixel((0, 0), (int(folder.name), 0, 0))  # or the sessions would be copies
        image.save(folder / "f.png")
        source = {"file": "f.png", "content": hash_file(folder / "f.png"), "orientation": 1}
        shared = {"session": name, "size": list(SIZE), "timing": {"inference": 2_500_000}, **source}
        frames = [{"name": "clip", "frame": 7}, {"name": "still", "frame": None}]

        def batches(rows, schema):
            return [pl.DataFrame([shared | frame | row for row in rows or [{}]], schema) for frame in frames]

        truths = pl.concat(batches(self.truths, ANNOTATIONS))
        write_table(folder / "truths.arrow", [with_categories(truths)], Stamp({}, {}))
        paths = {model: folder / f"{model}.arrow" for model in self.models}
        for model, path in paths.items():
            predictions = batches(self.models[model], PREDICTIONS)
            write_table(path, predictions, Stamp({}, {}))
            write_table(
                path.with_suffix(".records"), score_session(truths, predictions, scoring), Stamp({}, {})
            )
        return SessionEntry(
            name=name,
            state="current",
            frames=len(frames),
            attributes={"site": name},
            source=SessionSource(name, folder),
            annotations=folder / "truths.arrow",
            predictions=paths,
            scoring=dict.fromkeys(paths, scoring),
        )


def regression(lost="bus", **options):
    """The candidate scores one of two objects too low, and sees a car in the sky."""
    old = [thing("car", LEFT, 0.9), thing(lost, RIGHT, 0.8)]
    new = [thing("car", LEFT, 0.9), thing("car", SKY, 0.7), thing(lost, RIGHT, 0.3)]
    truths = [thing("car", LEFT), thing(lost, RIGHT)]
    return Scene(truths, {"old": old, "new": new}, **{"classes": ("car", lost), "gate": GATE, **options})


def embedded(text, media_type):
    return [base64.b64decode(found) for found in re.findall(f"data:{media_type};base64,([\\w+/=]+)", text)]


def pixels(text):
    return np.asarray(Image.open(io.BytesIO(embedded(text, "image/jpeg")[0]))).astype(int)
