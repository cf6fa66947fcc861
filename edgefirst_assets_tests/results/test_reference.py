"""On real photos, the table's counts are the metrics, and its matches are pycocotools' own."""

import json
import tomllib
from collections import Counter

import numpy as np
import polars as pl
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import edgefirst_assets as ea
from edgefirst_assets_tests.photos import deal_photos, materialize, model_block


@pytest.fixture
def files(shared):
    return shared / "data/coco_val2017_129/instances.json", shared / "data/detections/yolox_nano.json"


def figures(results, part="all"):
    return dict(results.metrics.filter(slice=part).select("metric", "value").rows())


def share(rows, *others):
    counts = Counter(dict(rows.group_by("outcome").agg(pl.col("count").sum()).rows()))
    return counts["found"] / sum(counts[each] for each in ("found", *others))


def test_boxes_are_matched_as_pycocotools_matches_them(files):
    truth = COCO(str(files[0]))
    detections = truth.loadRes([each for each in json.loads(files[1].read_text()) if each["score"] >= 0.25])
    oracle = COCOeval(truth, detections, "bbox")
    oracle.params.iouThrs, oracle.params.areaRng, oracle.params.maxDets = (
        np.array([0.5]),
        [[0, 1e10]],
        [10**6],
    )
    oracle.evaluate()
    expected = []
    for each in filter(None, oracle.evalImgs):
        place = (
            truth.imgs[each["image_id"]]["file_name"].removesuffix(".jpg"),
            truth.cats[each["category_id"]]["name"],
        )
        for number, match, ignored in zip(each["gtIds"], each["gtMatches"][0], each["gtIgnore"], strict=True):
            outcome = "ignored" if ignored else "found" if match else "missed"
            score = detections.anns[match]["score"] if outcome == "found" else 0
            expected.append((*place, outcome, score, *truth.anns[number]["bbox"]))
        for number, match, ignored in zip(
            each["dtIds"], each["dtMatches"][0], each["dtIgnore"][0], strict=True
        ):
            if not (match or ignored):
                expected.append(
                    (
                        *place,
                        "false_alarm",
                        detections.anns[number]["score"],
                        *detections.anns[number]["bbox"],
                    )
                )
    results = ea.evaluate(*files)
    rows = results.objects()
    score = pl.when(pl.col("outcome").is_in(["found", "false_alarm"])).then("score").otherwise(0)
    ours = sorted((*row[:4], *row[4]) for row in rows.select("name", "label", "outcome", score, "box").rows())
    assert len(ours) > 1400
    assert [row[:4] for row in ours] == [row[:4] for row in sorted(expected)]
    np.testing.assert_allclose([row[4:] for row in ours], [row[4:] for row in sorted(expected)], atol=0.011)
    assert share(rows, "missed") == figures(results)["box.recall"]
    assert share(rows, "false_alarm") == figures(results)["box.precision"]


@pytest.mark.parametrize(
    "aim", [{"min_precision": 0.8}, pytest.param({"min_recall": 0.5}, marks=pytest.mark.slow)]
)
def test_printed_thresholds_give_exactly_the_printed_figures(files, aim):
    proposal = ea.evaluate(*files).thresholds(**aim)
    pasted = ea.evaluate(*files, threshold=tomllib.loads(proposal.toml)["models"]["model"]["threshold"])
    assert {name: figures(pasted)[f"box.{name}"] for name in proposal.overall} == proposal.overall
    assert share(pasted.objects(), "false_alarm") == proposal.overall["precision"]
    ((name, least),) = aim.items()
    assert proposal.classes["reached"].sum() > 30
    for row in proposal.classes.to_dicts():
        own = figures(pasted, f"label={row['label']}")
        assert (own["box.precision"], own["box.recall"]) == (row["precision"], row["recall"])
        assert not row["reached"] or row[name.removeprefix("min_")] >= least


@pytest.mark.slow
def test_boxes_and_masks_of_a_segmenter(shared, tmp_path):
    deal_photos(shared, tmp_path, 3)
    settings = "threshold = { default = 0.25, person = 0.4 }"
    metrics = materialize(tmp_path, model_block(shared, "m", "yolov8n-seg-int8.tflite", settings))["models"][
        "m"
    ]["metrics"]
    for task in ("box", "mask"):
        rows = ea.open_results(tmp_path).objects(task=task)
        assert share(rows, "missed") == metrics[f"{task}.recall"] > 0.2
        assert share(rows, "false_alarm") == metrics[f"{task}.precision"]
        assert rows.filter(label="person", outcome="found")["score"].min() >= 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "file", "settings", "metric"),
    [
        ("imagenet_100", "mobilenet_v2_1.0_224_quant.tflite", 'fit = "crop"\nlabel_offset = 1', "class.top1"),
        (
            *("voc_palette_masks", "deeplabv3_mnv2_pascal_quant.tflite"),
            *('fit = "resize"\nlabels = "pascal_voc_segmentation_labels.txt"', "semantic.pixel_accuracy"),
        ),
    ],
)
def test_classes_and_class_maps(shared, tmp_path, data, file, settings, metric):
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions" / data).symlink_to(shared / "data" / data)
    metrics = materialize(tmp_path, model_block(shared, "m", file, settings))["models"]["m"]["metrics"]
    assert 0.5 < share(ea.open_results(tmp_path).objects(), "missed") == metrics[metric] < 1
