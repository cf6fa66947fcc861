"""Sessions to measure on. Every frame differs in bytes and in pixels, or reuse would flatter us."""

import json
from functools import partial
from pathlib import Path

import cv2
import loky
import numpy as np

from benchmarks.measuring import SHARED
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import RunOptions, run_project
from edgefirst_assets.pipeline.status import Statuses

PHOTOS = SHARED / "data/coco_val2017_129"
_BIT_PIXELS = 2


def marked(image: np.ndarray, serial: int, *, bit_pixels: int = _BIT_PIXELS) -> np.ndarray:
    """A copy with a serial number in a corner, in squares that survive JPEG."""
    bits = np.unpackbits(np.array([serial], ">u4").view(np.uint8)).reshape(4, 8) * 255
    copy = image.copy()
    copy[: 4 * bit_pixels, : 8 * bit_pixels] = bits.repeat(bit_pixels, 0).repeat(bit_pixels, 1)[..., None]
    return copy


def write_photo_sessions(
    project: Path, frames: int, sessions: int, *, size: tuple[int, int] | None = None
) -> None:
    """The reference photos over and over with their labels, or stretched to `size` with boxes alone."""
    document = json.loads((PHOTOS / "instances.json").read_text())
    photos = sorted(document["images"], key=lambda photo: photo["id"])
    labels = {photo["id"]: [] for photo in photos}
    for row in document["annotations"]:
        labels[row["image_id"]].append(row)
    pixels = [cv2.imread(str(PHOTOS / "images" / photo["file_name"])) for photo in photos]
    pixels = [cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for image in pixels] if size else pixels

    def write(folder: Path, serial: int) -> tuple[dict, list[dict]]:
        photo, image = photos[serial % len(photos)], pixels[serial % len(photos)]
        name, (height, width) = f"{serial:07}.jpg", image.shape[:2]
        cv2.imwrite(str(folder / name), marked(image, serial), [cv2.IMWRITE_JPEG_QUALITY, 90 if size else 95])
        rows = labels[photo["id"]]
        if size:
            scale = [width / photo["width"], height / photo["height"]] * 2
            rows = [
                {"category_id": r["category_id"], "bbox": np.multiply(r["bbox"], scale).tolist()}
                for r in rows
            ]
        entry = {"id": serial, "file_name": name, "width": width, "height": height}
        return entry, [row | {"image_id": serial, "id": serial * 1000 + n + 1} for n, row in enumerate(rows)]

    for index, serials in enumerate(np.array_split(np.arange(frames), sessions)):
        folder = project / "sessions" / f"s{index:03}"
        folder.mkdir(parents=True)
        written = list(parallel_map(lambda serial, folder=folder: write(folder, serial), serials.tolist()))
        content = {
            "images": [entry for entry, _ in written],
            "annotations": [r for _, rows in written for r in rows],
        }
        (folder / "instances.json").write_text(json.dumps(content | {"categories": document["categories"]}))


def write_archive(project: Path, sessions: int, frames: int) -> None:
    """On every core. Sessions that an earlier call wrote are kept."""
    due = [index for index in range(sessions) if not (project / "new" / f"s{index:04}.json").exists()]
    with loky.ProcessPoolExecutor() as workers:
        list(workers.map(partial(write_archive_session, project, frames=frames), due))


def write_archive_session(
    project: Path, index: int, frames: int, *, truths: int = 5, results: int = 30
) -> None:
    """Small frames in 80 classes, with two devices' results: a noisy hit for each truth, and false alarms."""
    chance, name, side = np.random.default_rng(index), f"s{index:04}", 128
    folder = project / "sessions" / name
    folder.mkdir(parents=True, exist_ok=True)
    blank = np.full((side, side, 3), 128, np.uint8)
    for number in range(frames):
        cv2.imwrite(str(folder / f"{number:06}.jpg"), marked(blank, index * 1_000_000 + number, bit_pixels=8))

    def random_rows(count: int) -> tuple[np.ndarray, np.ndarray]:
        boxes = np.dstack(
            [chance.uniform(0, 16, (frames, count, 2)), chance.uniform(8, 110, (frames, count, 2))]
        )
        return boxes, chance.integers(80, size=(frames, count))

    def coco_rows(boxes: np.ndarray, classes: np.ndarray, key: str, values: np.ndarray) -> list[dict]:
        columns = (
            np.repeat(np.arange(frames), classes.shape[1]),
            classes.ravel(),
            boxes.reshape(-1, 4).round(2),
        )
        rows = zip(*(column.tolist() for column in (*columns, values.ravel())), strict=True)
        return [
            {"image_id": image, "category_id": label, "bbox": box, key: value}
            for image, label, box, value in rows
        ]

    boxes, classes = random_rows(truths)
    document = {
        "images": [
            {"id": n, "file_name": f"{n:06}.jpg", "width": side, "height": side} for n in range(frames)
        ],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(80)],
        "annotations": coco_rows(boxes, classes, "id", np.arange(classes.size) + 1),
    }
    (folder / "instances.json").write_text(json.dumps(document))
    (folder / "session.toml").write_text(f'site = "site {index % 5}"\n')
    for device in ("old", "new"):
        alarms, alarm_classes = random_rows(results - truths)
        found = np.hstack([boxes * chance.uniform(0.88, 1.12, boxes.shape), alarms])
        scores = np.hstack([chance.beta(4, 2, classes.shape), chance.beta(1, 8, alarm_classes.shape)]).round(
            5
        )
        (project / device).mkdir(exist_ok=True)
        rows = coco_rows(found, np.hstack([classes, alarm_classes]), "score", scores)
        (project / device / f"{name}.json").write_text(json.dumps(rows))


def run_here(folder: Path) -> Statuses:
    """The whole job in this process, without Dagster or the report."""
    return run_project(Project(folder / "edgefirst-assets.toml"), options=RunOptions(report=False)).statuses
