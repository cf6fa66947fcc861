"""Real photos and models through the stock command, against scores from an independent script."""

import json
import shutil

import pytest
from PIL import Image

from edgefirst_assets.metrics.statistics.coco import COCO_STATISTICS
from edgefirst_assets_tests.photos import deal_coco, deal_photos, deal_results, materialize, model_block
from edgefirst_assets_tests.toy import run_command

MODELS = {
    "yolox": "yolox_nano.onnx",
    "yolox_fp16": "yolox_nano_float16_quantize.tflite",
    "v8_onnx": "yolov8n_int8.onnx",
    "v8_224": "yolov8n_full_integer_quant_224.tflite",
    "v8": "yolov8n-int8.tflite",
    "seg": "yolov8n-seg-int8.tflite",
    "seg_smart": "yolov8n-seg-smart-int8.tflite",
    "seg_combined": "yolov8n-seg-combined-int8.tflite",
}


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "data/reference_scores.json").read_text())


def statistics(results, model, task):
    return [results["models"][model]["metrics"][f"{task}.{name}"] for name in COCO_STATISTICS]


def gate(candidate, baseline, rule='metric = "box.ap", max_drop = 0.02'):
    return f'[gate]\ncandidate = "{candidate}"\nbaseline = "{baseline}"\nrules = [{{ {rule} }}]\n'


@pytest.mark.slow
def test_yolox_on_three_sessions(shared, tmp_path):
    deal_photos(shared, tmp_path, 3)
    results = materialize(tmp_path, model_block(shared, "yolox", MODELS["yolox"]))
    assert results["models"]["yolox"]["frames"] == 129
    assert results["models"]["yolox"]["metrics"]["box.ap"] == pytest.approx(0.3009, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3, 7])
def test_imported_results_equal_pycocotools_however_split(shared, reference, tmp_path, count):
    detections = json.loads((shared / "data/detections/yolox_nano.json").read_text())
    deal_results(detections, tmp_path / "device", deal_photos(shared, tmp_path, count))
    results = materialize(tmp_path, '[models.device]\npredictions = "device"')
    expected = reference["coco_val2017_129"]["yolox_nano.onnx"]["box"]
    assert statistics(results, "device", "box") == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_cocoapis_own_example(shared, reference, tmp_path):
    folder = shared / "data/cocoapi_parity"

    def placeholder(path, image):
        Image.new("RGB", (image["width"], image["height"])).save(path, comment=str(image["id"]))

    sessions = deal_coco(
        json.loads((folder / "instances_val2014_100.json").read_text()), tmp_path, 1, placeholder
    )
    for task, kind in (("box", "bbox"), ("mask", "segm")):
        results = json.loads((folder / f"instances_val2014_fake{kind}100_results.json").read_text())
        deal_results(results, tmp_path / task, sessions)
    results = materialize(tmp_path, '[models.box]\npredictions = "box"\n[models.mask]\npredictions = "mask"')
    for task in ("box", "mask"):
        assert statistics(results, task, task) == pytest.approx(reference["cocoapi_parity"][task], abs=1e-4)


@pytest.mark.slow
def test_labels_as_an_edgefirst_table(shared, tmp_path):
    session = tmp_path / "sessions/photos"
    shutil.copytree(shared / "data/coco_val2017_129/images", session / "images")
    shutil.copy(shared / "data/edgefirst/coco_val2017_129.arrow", session)
    config = model_block(shared, "yolox", MODELS["yolox"]) + model_block(shared, "agnostic", MODELS["v8"], "")
    models = materialize(tmp_path, config)["models"]
    assert models["yolox"]["metrics"]["box.ap"] == pytest.approx(0.3009, abs=0.005)
    # What edgefirst-validator 6.0.9 reports for this model, with the agnostic NMS that it declares.
    assert models["agnostic"]["metrics"]["validator.map50"] == pytest.approx(0.4959, abs=0.005)
    assert models["agnostic"]["metrics"]["validator.map"] == pytest.approx(0.3370, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "file", "settings", "metric", "expected"),
    [
        (
            *("imagenet_100", "mobilenet_v2_1.0_224_quant.tflite", 'fit = "crop"\nlabel_offset = 1'),
            *("class.top1", pytest.approx(0.86, abs=0.03)),
        ),
        (
            *("voc_palette_masks", "deeplabv3_mnv2_pascal_quant.tflite"),
            'fit = "resize"\nlabels = "pascal_voc_segmentation_labels.txt"',
            *("semantic.miou", pytest.approx(0.488, abs=0.02)),
        ),
    ],
)
def test_a_classifier_and_a_segmenter(shared, tmp_path, data, file, settings, metric, expected):
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions" / data).symlink_to(shared / "data" / data)
    assert (
        materialize(tmp_path, model_block(shared, "m", file, settings))["models"]["m"]["metrics"][metric]
        == expected
    )


@pytest.mark.slow
class TestEveryDetectorOnSixSessions:
    @pytest.fixture(scope="class")
    @staticmethod
    def project(shared, tmp_path_factory):
        folder = tmp_path_factory.mktemp("six")
        deal_photos(shared, folder, 6)
        config = "".join(model_block(shared, name, file) for name, file in MODELS.items())
        return folder, config, materialize(folder, config)

    @pytest.mark.parametrize("model", MODELS)
    def test_scores(self, project, reference, model):
        for task, expected in reference["coco_val2017_129"][MODELS[model]].items():
            assert statistics(project[2], model, task)[0] == pytest.approx(expected[0], abs=0.005), task

    @pytest.mark.parametrize(
        ("candidate", "baseline", "verdict", "exit_code", "difference", "margin"),
        [
            # The sessions agree so well that the 1,180 objects set the width, by the rule of 3.7 / n.
            ("yolox_fp16", "yolox", "ship", 0, -0.0004, 3.7 / 1180),
            ("seg_combined", "seg", "block", 1, -0.076, 0.047),
            ("seg", "v8", "inconclusive", 3, 0.002, 0.05),
        ],
    )
    def test_verdicts(self, project, candidate, baseline, verdict, exit_code, difference, margin):
        folder, config, _ = project
        config += gate(candidate, baseline) + "sequential = false\n"
        judged = materialize(folder, config, exit_code=min(exit_code, 1))["gate"]
        comparison = judged["rules"][0]["comparison"]
        assert judged["verdict"] == verdict
        assert comparison["difference"] == pytest.approx(difference, abs=0.005)
        assert (comparison["high"] - comparison["low"]) / 2 == pytest.approx(margin, rel=0.3, abs=0.001)
        assert run_command(["edgefirst-assets", "run"], folder).returncode == exit_code


@pytest.mark.slow
def test_two_sessions_cannot_settle_a_comparison(shared, tmp_path):
    deal_photos(shared, tmp_path, 2)
    config = "".join(model_block(shared, name, MODELS[name]) for name in ("yolox", "yolox_fp16"))
    assert (
        materialize(tmp_path, config + gate("yolox_fp16", "yolox"), exit_code=1)["gate"]["verdict"]
        == "inconclusive"
    )


@pytest.mark.slow
def test_scaled_scores_keep_their_map_and_are_blocked_on_recall(shared, tmp_path):
    sessions = deal_photos(shared, tmp_path, 6)
    detections = json.loads((shared / "data/detections/yolox_nano.json").read_text())
    deal_results(detections, tmp_path / "plain", sessions)
    deal_results([row | {"score": row["score"] * 0.3} for row in detections], tmp_path / "scaled", sessions)
    config = '[models.plain]\npredictions = "plain"\n[models.scaled]\npredictions = "scaled"\n'
    results = materialize(
        tmp_path, config + gate("scaled", "plain", 'metric = "box.recall", max_drop = 0.02'), exit_code=1
    )
    assert statistics(results, "scaled", "box") == statistics(results, "plain", "box")
    assert results["gate"]["verdict"] == "block"


@pytest.mark.slow
def test_other_heads_need_only_their_path_and_names(shared, tmp_path):
    reference = json.loads((shared / "data/more_reference_scores.json").read_text())
    files = {
        "ssd": ("ssd_mobilenet_v1_quant_postprocess.tflite", 'labels = "ssd_labelmap.txt"'),
        "v5": ("yolov5n.onnx", 'labels = "coco_labels.txt"'),
        "v5_int8": ("yolov5n-int8.tflite", 'labels = "coco_labels.txt"'),
        "v26": ("yolo26n_int8_320.tflite", ""),
    }
    deal_photos(shared, tmp_path, 2)
    results = materialize(tmp_path, "".join(model_block(shared, name, *each) for name, each in files.items()))
    for name, (file, _) in files.items():
        model, expected = results["models"][name], reference[file]["box on coco_val2017_129"][0]
        assert (model["metrics"]["box.ap"], model["warnings"]) == (pytest.approx(expected, abs=0.005), []), (
            name
        )


@pytest.mark.slow
def test_the_profilers_own_results(shared, tmp_path):
    deal_photos(shared, tmp_path, 1)
    (tmp_path / "device").mkdir()
    (tmp_path / "device/s0").symlink_to(shared / "data/exports/edgefirst_profiler")
    results = materialize(tmp_path, '[models.m]\npredictions = "device"')
    assert results["models"]["m"]["metrics"]["box.ap"] == pytest.approx(0.389456, abs=5e-5)
