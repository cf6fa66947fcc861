"""Write labelled frames as a YOLO or COCO dataset, in which no scored frame is also a training frame."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import polars as pl
import yaml

from edgefirst_assets.captures.filenames import TRAIN
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.exports.staging import FileNames, staging
from edgefirst_assets.imaging.masks import as_coco_rle, decode_rle
from edgefirst_assets.insight.copies import KnownFrames, Thumbnail
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind, frames_of
from edgefirst_assets.storage.hashing import hash_file, hash_value
from edgefirst_assets.storage.tables import read_table

COPIES = "copies"  # among the counts: training frames that were left out

_MARK = ".edgefirst-assets-export"  # holds a hash of every other file
_THUMBNAIL = (32, 32)
_IS_IGNORED = pl.any_horizontal(pl.col("ignore", "iscrowd", "exclude").fill_null(False))

Row = Mapping[str, Any]


@dataclass(frozen=True)
class TrainingSession:
    source: SessionSource
    table: Path
    splits: Mapping[str | None, str]  # train, val or test, by group
    names: Mapping[str, str]  # of the class numbers, if the labels have only numbers
    is_exported: bool  # otherwise its held-out frames only keep their copies out of `train`

    def rows(self, *, training: bool) -> pl.DataFrame:
        rows = (
            read_table(self.table).filter("labelled").with_columns(pl.col("label").replace(dict(self.names)))
        )
        split = pl.Series([self.splits[group] for group in rows["group"]], dtype=pl.String)
        return rows.with_columns(split=split).filter((pl.col("split") == TRAIN) == training)


def export_for_training(
    out: Path, sessions: Sequence[TrainingSession], classes: Sequence[str], format_name: str
) -> Counter[str]:
    """Write the dataset. Return the number of frames in each split, and of the COPIES."""
    counts, held_out, stems = Counter[str](), KnownFrames(), FileNames()
    exported = [each for each in sessions if each.is_exported]
    with staging(out) as scratch:
        folder = scratch / "new"
        writer = (_Yolo if format_name == "yolo" else _Coco)(folder, classes, _task_of(exported, format_name))
        has_training = any(TRAIN in each.splits.values() for each in exported)
        for training in (False, True):
            for session in sessions if has_training and not training else exported:
                rows = session.rows(training=training)
                loaded = parallel_map(_loaded, load_frames(session.source, frame_refs(frames_of(rows))))
                for frame, (image, suffix, thumbnail) in zip(_by_frame(rows), loaded, strict=True):
                    first = frame.row(0, named=True)
                    if not training:
                        held_out.add(first["content"], thumbnail)
                    if training and held_out.has(first["content"], thumbnail):
                        counts[COPIES] += 1
                    elif session.is_exported:
                        stem = stems.of(session.source.name, first["name"], first["frame"])
                        counts[first["split"]] += writer.add(first["split"], stem, suffix, image, frame)
        writer.finish()
        (folder / _MARK).write_text(_hash_of(folder))
        if out.exists():
            out.replace(scratch / "old")
        folder.replace(out)
    return counts


def is_a_training_export(out: Path) -> bool:
    """Return whether `out` is an earlier export that nobody has changed or added to."""
    return (out / _MARK).is_file() and (out / _MARK).read_text() == _hash_of(out)


def _hash_of(folder: Path) -> str:
    # Ultralytics leaves its .cache files in a dataset.
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".cache")
    kept = (path for path in files if path.name not in (_MARK, ".DS_Store"))
    return hash_value({path.relative_to(folder).as_posix(): hash_file(path) for path in kept})


def _by_frame(rows: pl.DataFrame) -> list[pl.DataFrame]:
    return rows.partition_by(*FRAME_KEY, maintain_order=True)


def _loaded(frame: SourceFrame) -> tuple[bytes, str, Thumbnail]:
    grey = cv2.cvtColor(frame.rgb((256, 256)), cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return *frame.encoded(), np.asarray(thumbnail, np.uint8).ravel()


@dataclass(frozen=True)
class _Task:
    name: str  # as Ultralytics calls it
    keypoints: Mapping[str, Sequence[str]]  # their names, by `class_key`


def _task_of(sessions: Sequence[TrainingSession], format_name: str) -> _Task:
    """Return the richest task that the labels support."""
    columns = [
        "kind",
        "label",
        "rle",
        "corners",
        "keypoints",
        "keypoint_names",
        "ignore",
        "iscrowd",
        "exclude",
    ]
    kinds, has, keypoints = set[str](), defaultdict(list), {}
    for session in sessions:
        rows = read_table(session.table, columns).with_columns(pl.col("label").replace(dict(session.names)))
        kinds.update(rows["kind"].drop_nulls().unique())
        objects = rows.filter(~_IS_IGNORED, kind=Kind.OBJECT)
        for name in ("rle", "corners") if len(objects) else ():
            has[name].append(objects[name].count() / len(objects))
        posed = objects.drop_nulls("keypoints").unique("label").select("label", "keypoints", "keypoint_names")
        for label, points, names in posed.iter_rows():
            keypoints[class_key(label)] = names or [str(at) for at in range(len(points) // 3)]
    if Kind.OBJECT not in kinds and kinds and not (Kind.CLASS in kinds and format_name == "yolo"):
        what, other = ("class maps", "edgefirst") if Kind.SEMANTIC in kinds else ("frames' classes", "yolo")
        raise ConfigError(f"The labels are {what}, which this format cannot hold. Use --format {other}.")
    tasks = {
        "classify": Kind.CLASS in kinds and Kind.OBJECT not in kinds,
        "pose": bool(keypoints),
        "obb": any(has["corners"]),
        "segment": set(has["rle"]) == {1},
    }
    return _Task(next((name for name, fits in tasks.items() if fits), "detect"), keypoints)


class _Writer:
    def __init__(self, folder: Path, classes: Sequence[str], task: _Task) -> None:
        self.folder, self.classes, self.task, self.splits = folder, classes, task, {TRAIN: None, "val": None}
        self.ids = {class_key(name): at for at, name in enumerate(classes)}
        folder.mkdir()

    def write(self, file: str, content: bytes) -> None:
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_bytes(content)

    def labels(self, rows: pl.DataFrame, kind: Kind) -> Iterator[tuple[int, Row]]:
        """Yield each label of a listed class, with that class's id."""
        for row in rows.filter(kind=kind).drop_nulls("label").iter_rows(named=True):
            if (class_id := self.ids.get(class_key(row["label"]))) is not None:
                yield class_id, row


class _Yolo(_Writer):
    """Ultralytics' layout. It has no crowds or ignored objects, so those are left out."""

    def add(self, split: str, stem: str, suffix: str, image: bytes, rows: pl.DataFrame) -> bool:
        self.splits[split] = None
        if self.task.name == "classify":
            for class_id, _ in self.labels(rows, Kind.CLASS):
                self.write(f"{split}/{FileNames().of(self.classes[class_id])}/{stem}{suffix}", image)
                return True
            return False
        lines = (
            f"{class_id} {' '.join(f'{value:.6f}' for value in self._values(row))}\n"
            for class_id, row in self.labels(rows.filter(~_IS_IGNORED), Kind.OBJECT)
        )
        self.write(f"images/{split}/{stem}{suffix}", image)
        self.write(f"labels/{split}/{stem}.txt", "".join(lines).encode())
        return True

    def _values(self, row: Row) -> list[float]:
        size, (left, top, width, height) = np.array(row["size"]), row["box_pixels"]
        upright = [left, top, left + width, top, left + width, top + height, left, top + height]
        if self.task.name in ("obb", "segment"):
            points = row["corners"] or upright if self.task.name == "obb" else _outline(row) or upright
            return list((np.reshape(points, (-1, 2)) / size).clip(0, 1).ravel())
        keypoints = np.zeros((self._keypoint_count, 3))
        own = np.reshape(row["keypoints"] or [], (-1, 3))
        is_labelled = own[:, 2:] > 0
        keypoints[: len(own)] = np.column_stack([(own[:, :2] / size).clip(0, 1), own[:, 2]]) * is_labelled
        return [*row["box2d"], *keypoints.ravel()]

    @property
    def _keypoint_count(self) -> int:
        return max(map(len, self.task.keypoints.values()), default=0)

    def finish(self) -> None:
        if self.task.name == "classify":
            for split in self.splits:  # class ids come from the folders, so each split needs them all
                for name in self.classes:
                    (self.folder / split / FileNames().of(name)).mkdir(parents=True, exist_ok=True)
            return
        for split in self.splits:
            (self.folder / "images" / split).mkdir(parents=True, exist_ok=True)
        document: dict[str, Any] = {split: f"images/{split}" for split in self.splits}
        document |= {"task": self.task.name, "names": dict(enumerate(self.classes))}
        document |= {"kpt_shape": [self._keypoint_count, 3]} if self._keypoint_count else {}
        self.write("data.yaml", yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode())


def _rings(row: Row) -> list[list[float]]:
    return [
        (np.reshape(ring, (-1, 2)) * row["size"]).round(2).ravel().tolist() for ring in row["polygon"] or ()
    ]


def _outline(row: Row) -> list[float]:
    """Return an object as one ring. Its parts are joined by lines that are drawn there and back."""
    rings = _rings(row)
    if not rings:
        found, _ = cv2.findContours(
            decode_rle(row["rle"], row["size"]), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        rings = [(ring.ravel() + 0.5).tolist() for ring in found if len(ring) > 2]
    if len(rings) < 2:
        return rings[0] if rings else []
    return [value for ring in rings for value in (*ring, *ring[:2], *rings[0][:2])]


class _Coco(_Writer):
    def __init__(self, folder: Path, classes: Sequence[str], task: _Task) -> None:
        super().__init__(folder, classes, task)
        self._images: dict[str, list[Row]] = defaultdict(list)
        self._objects: dict[str, list[Row]] = defaultdict(list)

    def add(self, split: str, stem: str, suffix: str, image: bytes, rows: pl.DataFrame) -> bool:
        self.splits[split] = None
        self.write(f"{split}/{stem}{suffix}", image)
        image_id, (width, height) = sum(map(len, self._images.values())) + 1, rows["size"][0]
        self._images[split].append(
            {"id": image_id, "file_name": stem + suffix, "width": width, "height": height}
        )
        for class_id, row in self.labels(rows.with_columns(iscrowd=_IS_IGNORED), Kind.OBJECT):
            entry: dict[str, Any] = {"id": len(self._objects[split]) + 1, "image_id": image_id}
            entry |= {
                "category_id": class_id + 1,
                "bbox": row["box_pixels"],
                "area": row["area"],
                "iscrowd": int(row["iscrowd"]),
            }
            entry["segmentation"] = _rings(row) or (
                as_coco_rle(row["rle"], row["size"]) if row["rle"] else []
            )
            if row["keypoints"]:
                entry |= {
                    "keypoints": row["keypoints"],
                    "num_keypoints": sum(map(bool, row["keypoints"][2::3])),
                }
            self._objects[split].append(entry)
        return True

    def finish(self) -> None:
        categories = [
            {"id": at, "name": name}
            | ({"keypoints": names} if (names := self.task.keypoints.get(class_key(name))) else {})
            for at, name in enumerate(self.classes, 1)
        ]
        for split in self.splits:
            document = {
                "info": {},
                "categories": categories,
                "images": self._images[split],
                "annotations": self._objects[split],
            }
            self.write(f"annotations/instances_{split}.json", json.dumps(document).encode())
