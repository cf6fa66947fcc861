"""A session that is read in parts, with its polygons on disk, gives what it would give read whole."""

import json
import random

import polars as pl
import pytest

from edgefirst_assets.captures.annotations import table
from edgefirst_assets.captures.files import session_files
from edgefirst_assets.captures.formats import ring_store
from edgefirst_assets.storage import tables
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets_tests.captures.building import PHOTO, Project, coco

# The order of these files is not that of their names.
IMAGES = [
    f"{folder}/{name}.jpg" for folder, names in (("train", "kcga"), ("val", "bjdhfie")) for name in names
]
CLASSES = {1: "cat", 2: "dog", 3: "fox"}


def shuffled_coco():
    chance, objects = random.Random(0), []
    for _ in range(60):
        left, top = chance.uniform(-5, 150), chance.uniform(0, 50)
        ring = [left, top, left + 40, top, left + 20, top + 30]
        objects.append(
            {"image_id": chance.randint(1, len(IMAGES) - 1), "category_id": chance.randint(1, 3)}
            | {
                "bbox": [left - 30, top, 70, 30],
                "segmentation": chance.choice([[], [ring], [ring, ring[::-1]]]),
            }
        )
    objects[7]["bbox"][2] = -1
    return {"labels.json": coco(*objects, images=IMAGES, categories=CLASSES)}


def yolo():
    lines = (f"{n % 3} 0.1 0.1 0.{n + 2} 0.1 0.3 0.6\n1 0.9 0.5 0.4 0.2" for n in range(len(IMAGES)))
    files = {name.replace(".jpg", ".txt"): text for name, text in zip(IMAGES, lines, strict=True)}
    return files | {"classes.txt": "\n".join(CLASSES.values())}


@pytest.fixture
def in_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(table, "FRAMES_PER_PART", 3)
        monkeypatch.setattr(ring_store, "HELD_ROWS", 7)
        monkeypatch.setattr(tables, "_ROWS_PER_BATCH", 7)
        monkeypatch.setattr(session_files, "CHUNK_BYTES", 10)

    return shrink


@pytest.mark.parametrize("labels", [shuffled_coco, yolo])
def test_parts_give_the_same_table_and_findings(tmp_path, in_parts, labels):
    project = Project(tmp_path)
    whole = project.read(dict.fromkeys(IMAGES, PHOTO) | labels(), max_excluded=0.5)
    in_parts()
    parts = project.read(max_excluded=0.5)
    assert (len(whole.parts), len(parts.parts), whole.failure) == (1, 3, None)
    assert whole.annotations["rle"].count() > 9
    assert parts.annotations.equals(whole.annotations)
    assert (parts.frames.equals(whole.frames), parts.excluded) == (True, whole.excluded)
    counts = pl.col("cause").str.replace(r", the first on .*", "")
    assert "clipped_box" in whole.findings["code"]
    assert parts.findings.with_columns(counts).equals(whole.findings.with_columns(counts))

    tables.write_table(tmp_path / "parts.arrow", tables.with_shared_categories(parts.parts), Stamp({}))
    assert pl.read_ipc(tmp_path / "parts.arrow").equals(tables.with_categories(whole.annotations))


def test_a_long_file_in_another_encoding_names_its_line(tmp_path, in_parts):
    in_parts()
    text = json.dumps(coco({}, categories={1: "café"}), indent=1, ensure_ascii=False)
    line = text[: text.index("é")].count("\n") + 1
    capture = Project(tmp_path).read({"a.jpg": PHOTO, "labels.json": text.encode("cp1252")})
    assert f"labels.json, line {line}: It is not UTF-8" in capture.failure
