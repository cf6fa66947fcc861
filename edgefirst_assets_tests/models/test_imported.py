import json
import os

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pycocotools import mask as coco_mask

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.masks import decode_class_map, encode_class_map
from edgefirst_assets.metrics.tasks.registry import tasks_in
from edgefirst_assets.models.imported.files import imported_fingerprint
from edgefirst_assets.models.imported.reading import read_imported
from edgefirst_assets.models.prediction import FramePrediction
from edgefirst_assets.models.resolving import resolve_imported
from edgefirst_assets.models.table import predictions_table
from edgefirst_assets.schema.columns import PREDICTIONS, UNSEEN_PIXEL
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets_tests.models.frames import frames

FRAMES = frames("a.jpg", "b.jpg", image_ids=[7, 8])
CATEGORIES = {"1": "cat", "90": "dog"}
RESULT = {"image_id": 7, "category_id": 1, "score": 0.5, "bbox": [1, 2, 3, 4]}
BOX = [20, 10, 60, 40]
MASK = np.zeros((100, 200), np.uint8, order="F")
MASK[10:50, 20:80] = 1
RLE = coco_mask.encode(MASK)["counts"].decode()
RING = [0.1, 0.1, 0.4, 0.1, 0.4, 0.5, 0.1, 0.5]


def spec_of(folder, **config):
    return resolve_imported("device", ModelConfig(predictions=folder, **config))


def table_of(imported):
    return pl.concat(imported.batches(1))


def coco(folder, results, frames=FRAMES, excluded_ids=(), **config):
    (folder / "s.json").write_text(results if isinstance(results, str) else json.dumps(results))
    return read_imported(spec_of(folder, **config), "s", frames, CATEGORIES, excluded_ids=excluded_ids)


def text(folder, content, name="a.txt", categories=None, **config):
    (folder / "s").mkdir(exist_ok=True)
    (folder / "s" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return table_of(read_imported(spec_of(folder, **config), "s", FRAMES, categories or {}))


def arrow(folder, columns, metadata=None, **config):
    table = (
        pl.DataFrame(columns).to_arrow(compat_level=pl.CompatLevel.oldest()).replace_schema_metadata(metadata)
    )
    with pa.ipc.new_file(str(folder / "s.arrow"), table.schema) as writer:
        writer.write_table(table)
    return read_imported(spec_of(folder, **config), "s", FRAMES, CATEGORIES)


def test_coco_numbers_and_order_are_kept_as_written(tmp_path):
    wide = {"image_id": 8, "category_id": 90, "score": 0.1 + 1e-12, "bbox": [-5.123456789012, 2, 900, 4]}
    imported = coco(tmp_path, [wide, {**RESULT, "image_id": 8.0}])
    assert (table_of(imported).schema, set(tasks_in(table_of(imported)))) == (PREDICTIONS, {"box"})
    assert table_of(imported).select("name", "label", "score", "box_pixels").rows() == [
        ("a", None, None, None),
        ("b", "dog", wide["score"], wide["bbox"]),
        ("b", "cat", 0.5, [1, 2, 3, 4]),
    ]


def test_no_results_are_no_detections(tmp_path):
    imported = coco(tmp_path, [])
    assert (table_of(imported)["kind"].to_list(), set(tasks_in(table_of(imported)))) == (
        [None, None],
        {"box"},
    )


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [100, 200], "counts": RLE},
        {"size": [100, 200], "counts": [2010, *[40, 60] * 59, 40, 12050]},
        [[20, 10, 80, 10, 80, 50, 20, 50]],
    ],
)
def test_a_mask_without_a_box_gets_its_own(tmp_path, segmentation):
    imported = coco(tmp_path, [{"image_id": 7, "category_id": 1, "score": 1, "segmentation": segmentation}])
    assert set(tasks_in(table_of(imported))) == {"box", "mask"}
    assert table_of(imported).select("box_pixels", "rle").row(0) == (BOX, RLE)


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ({"image_id": 42}, "000042"),
        ({"image_id": "s_1"}, "s"),
        ({"image_id": "caf\u0065\u0301"}, "caf\u00e9"),
        ({"image_id": 0, "file_name": "D:\\run\\s_001.camera.jpeg"}, "s"),
    ],
)
def test_frames_without_ids_join_by_stem(tmp_path, reference, name):
    session = frames("images/000042.jpg", "caf\u00e9.png", "s/s_001.camera.jpeg")
    assert table_of(coco(tmp_path, [RESULT | reference], session)).drop_nulls("kind")["name"].to_list() == [
        name
    ]


def test_a_number_that_could_mean_two_frames_is_refused(tmp_path):
    with pytest.raises(ModelError, match="could mean 2 frames"):
        coco(tmp_path, [RESULT], frames("07.jpg", "007.jpg"))


def test_results_for_excluded_frames_are_dropped(tmp_path):
    results = [RESULT, RESULT | {"image_id": 9}, RESULT | {"file_name": "cut.jpg"}]
    assert table_of(coco(tmp_path, results, excluded_ids={"9", "cut"}))["kind"].count() == 1


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([RESULT | {"image_id": 9}], "no frame `9`"),
        ([RESULT | {"category_id": 2}], "no class id 2"),
        ([RESULT, {"image_id": 7, "category_id": 1, "bbox": BOX}], "result 2 has no 'score'"),
        ([RESULT | {"bbox": [1, 2, -3, 4]}], "result 1 is malformed"),
        ([RESULT | {"score": float("nan")}], "result 1 is malformed"),
        ([RESULT | {"segmentation": {"size": [50, 50], "counts": RLE}}], "height and width"),
        ([RESULT | {"segmentation": {"size": [100, 200], "counts": RLE + "55"}}], "result 1 is malformed"),
        ([RESULT, 3], "result 2 is malformed"),
        ({"annotations": []}, "not a list"),
        ('[{"image_id": 7', "not valid UTF-8 JSON"),
    ],
)
def test_bad_coco_results_name_the_file_and_the_fault(tmp_path, results, message):
    with pytest.raises(ModelError, match=f"s.json.*{message}"):
        coco(tmp_path, results)


@pytest.mark.parametrize(
    "content",
    [
        "1 0.25 0.3 0.3 0.4 0.2\n",
        "1 0.2 0.1 0.1 0.4 0.5\n1 0.9 0.8 0.8 1 1",
        "\ufeff\r\n1.0\t0,25 0,3 0,3 0,4 0,2 \r\n",
        "1,0.25,0.3,0.3,0.4,0.2",
        "1, 0.25, 0.3, 0.3, 0.4, 0.2".encode("utf-16"),
    ],
)
def test_yolo_text_in_either_order_however_it_was_saved(tmp_path, content):
    table = text(tmp_path, content, labels=("cat", "dog"))
    assert table.select("name", "label", "score").row(0) == ("a", "dog", 0.2)
    np.testing.assert_allclose(table["box_pixels"][0], BOX)
    assert table.select("name", "kind").row(-1) == ("b", None)


def test_the_validators_offline_files_load_unaided(shared, tmp_path):
    content = (shared / "data/edgefirst/validator/mix_preds/s_1.txt").read_text()
    assert text(tmp_path, content)["score"].to_list() == [0.9, 0.8, 0.7, 0.6, None]


def test_text_that_reads_both_ways_needs_the_setting(tmp_path):
    line = "0 0.5 0.2 0.1 0.3 0.9"
    with pytest.raises(ModelError, match=r"both orders.*`text_format`"):
        text(tmp_path, line)
    assert text(tmp_path, line, text_format="cxcywh_score").select("label", "score").row(0) == ("0", 0.9)
    assert text(tmp_path, line, text_format="score_xyxy")["score"][0] == 0.5


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("\n0 0.5 0.5 0.2 0.2", {}, "a.txt, line 2.*save_conf"),
        ("0 50 50 20 20 0.9", {}, "both orders.*xywh_score"),
        ("0 950 50 20 20 0.9", {"text_format": "cxcywh_score"}, "a.txt, line 1 is not a scored box"),
        ("0 nan 0.5 0.2 0.2 0.9", {}, "a.txt, line 1 is not a scored box"),
        ("2 0.5 0.5 0.2 0.2 0.9", {"labels": ("cat", "dog")}, "class 2 is beyond `labels`"),
        ("1 0.5 0.5 0.2 0.2 0.9", {"categories": CATEGORIES}, "counts classes from 0"),
        ("", {"name": "c.txt"}, "no frame `c`"),
        ("", {"name": "a.jpg"}, "but no results"),
    ],
)
def test_bad_text_names_the_place_and_the_remedy(tmp_path, content, options, message):
    with pytest.raises(ModelError, match=message):
        text(tmp_path, content, **options)


@pytest.mark.parametrize(
    ("columns", "metadata", "rle"),
    [
        ({"box2d": [[0.25, 0.3, 0.3, 0.4]], "box2d_score": [0.5]}, None, None),
        ({"box2d": [BOX], "box2d_score": [0.5]}, {"box2d_format": "ltwh", "box2d_normalized": "false"}, None),
        ({"polygon": [[RING]], "polygon_score": [0.5]}, None, RLE),
        ({"mask": [[*RING, float("nan"), *RING]], "mask_score": [0.5]}, None, RLE),
        ({"mask": [encode_class_map(MASK[::2, ::2])], "mask_score": [0.5]}, None, RLE),
        (
            {"mask": [encode_class_map(MASK * 200 + 20)], "mask_score": [0.5]},
            {"mask_interpretation": "sigmoid"},
            RLE,
        ),
    ],
)
@pytest.mark.parametrize(
    "label", [{"label": pl.Series(["dog"], dtype=pl.Categorical)}, {"label_index": [90]}]
)
def test_arrow_with_score_columns(tmp_path, columns, metadata, rle, label):
    table = table_of(arrow(tmp_path, {"name": ["b"], **label, **columns}, metadata))
    assert table.select("name", "label", "score", "rle").rows() == [
        ("a", None, None, None),
        ("b", "dog", 0.5, rle),
    ]
    np.testing.assert_allclose(table["box_pixels"][1], BOX)


def test_arrow_class_maps_bring_their_names(tmp_path):
    metadata = {"mask_interpretation": "class_index", "labels": '["road"]', "ignore_index": "1"}
    imported = arrow(tmp_path, {"name": ["a"], "mask": [encode_class_map(MASK)]}, metadata)
    assert (set(tasks_in(table_of(imported))), imported.classes) == ({"semantic"}, ["road"])
    np.testing.assert_array_equal(
        decode_class_map(table_of(imported)["mask"][0]), MASK.astype(int) * UNSEEN_PIXEL
    )


def test_our_own_predictions_import_unchanged(tmp_path):
    found = FramePrediction(np.array([1]), np.array([0.3]), np.array([[20.1, 10, 60, 40]]), [RLE])
    table = predictions_table("s", FRAMES, [FramePrediction(), found], ["cat", "dog"])
    assert table_of(arrow(tmp_path, table)).drop("timing", "pixels").equals(table.drop("timing", "pixels"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": ["cat"], "box2d": [[0.5] * 4]}, "has no score"),
        ({"box2d": [[0.5] * 4], "box2d_score": [0.5]}, "has no class"),
        ({"label": ["cat"], "box2d": [BOX], "box2d_score": [0.5]}, "holds pixels"),
        ({"label": ["cat"], "mask": [b"junk"], "mask_score": [0.5]}, "not a PNG"),
    ],
)
def test_bad_arrow_names_the_fault(tmp_path, columns, message):
    with pytest.raises(ModelError, match=f"s.arrow.*{message}"):
        arrow(tmp_path, {"name": ["a"], **columns})


def test_the_fingerprint_follows_content_alone(tmp_path):
    spec, memo = spec_of(tmp_path), Memo(tmp_path / ".memo")
    with pytest.raises(ModelError, match=r"no results for the session `s`.*s\.json"):
        imported_fingerprint(spec, "s", memo)
    text(tmp_path, "0 0.5 0.5 0.2 0.2 0.9")
    first = imported_fingerprint(spec, "s", memo)
    (tmp_path / "s/._a.txt").write_text("left by macOS")
    os.utime(tmp_path / "s/a.txt", (1, 1))
    assert imported_fingerprint(spec, "s", memo) == first
    text(tmp_path, "0 0.5 0.5 0.2 0.2 0.8")
    os.utime(tmp_path / "s/a.txt", (1, 1))
    assert imported_fingerprint(spec, "s", memo) != first
    (tmp_path / "s.JSON").write_text("[]")
    with pytest.raises(ModelError, match="Keep one"):
        imported_fingerprint(spec, "s", memo)
