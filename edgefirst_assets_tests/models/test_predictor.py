import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import edgefirst_assets
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets_tests.models.graphs import CLASSES, constant_model, resolve, run

YOLOX = {"decoder": "yolox", "fit": "pad", "channels": "bgr", "normalize": "raw"}


def photo(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize(
    ("file", "reference"), [("yolox_nano.onnx", "yolox_nano"), ("yolov8n-int8.tflite", "yolov8n-int8")]
)
def test_real_detectors_find_what_an_independent_script_found(shared, tmp_path, file, reference):
    coco = shared / "data/coco_val2017_129"
    image = json.loads((coco / "instances.json").read_text())["images"][0]
    results = json.loads((shared / f"data/detections/{reference}.json").read_text())
    expected = [each for each in results if each["image_id"] == image["id"] and each["score"] > 0.3]
    config = {**YOLOX, "labels": shared / "models/coco_labels.txt"} if "yolox" in file else {}
    spec = resolve(shared / "models" / file, tmp_path, nms="per_class", **config)
    found = run(spec, photo(coco / "images" / image["file_name"]))
    ious = coco_mask.iou([each["bbox"] for each in expected], found.xywh, [0] * len(found.xywh))
    assert ious.max(axis=1).min() > 0.9
    np.testing.assert_allclose(found.scores[ious.argmax(axis=1)], [e["score"] for e in expected], atol=0.02)


def test_three_exports_of_one_segmenter_agree(shared, tmp_path):
    image = photo(min((shared / "data/voc_palette_masks/JPEGImages").iterdir()))
    masks = []
    for export in ("", "-smart", "-combined"):
        spec = resolve(shared / f"models/yolov8n-seg{export}-int8.tflite", tmp_path, score_floor=0.3)
        assert ("steps of 16.2 pixels" in "".join(spec.warnings)) == (export == "-combined")
        masks.append([{"size": image.shape[:2], "counts": rle} for rle in run(spec, image).rles])
    for others in masks[1:]:
        assert coco_mask.iou(masks[0][:1], others, [0] * len(others)).max() > 0.85


def test_a_real_classifier_names_a_tench(shared, tmp_path):
    spec = resolve(shared / "models/mobilenet_v2_1.0_224_quant.tflite", tmp_path, fit="crop")
    found = run(spec, photo(shared / "data/imagenet_100/images/n01440764_tench.JPEG"))
    assert spec.classes[found.class_ids[0]].startswith("tench")


def test_a_real_semantic_model_labels_most_pixels_rightly(shared, tmp_path):
    labels = shared / "models/pascal_voc_segmentation_labels.txt"
    spec = resolve(
        shared / "models/deeplabv3_mnv2_pascal_quant.tflite", tmp_path, labels=labels, fit="resize"
    )
    path = min((shared / "data/voc_palette_masks/JPEGImages").iterdir())
    truth = np.asarray(Image.open(path.parents[1] / "SegmentationClass" / f"{path.stem}.png"))
    objects = (truth > 0) & (truth < 255)
    assert (decode_class_map(run(spec, photo(path)).class_map) == truth)[objects].mean() > 0.8


def test_threads_give_the_results_of_one_thread(shared, tmp_path):
    spec = resolve(shared / "models/yolov8n_full_integer_quant_224.tflite", tmp_path)
    predictor = Predictor(spec)

    def predict(path):
        image = photo(path)
        transform = plan_transform(spec.recipe, image.shape[1::-1])
        found = predictor.predict(transform.image_to_input(image, spec.recipe), transform)
        return found.xywh.tolist(), found.scores.tolist(), found.class_ids.tolist()

    paths = sorted((shared / "data/coco_val2017_129/images").iterdir())[:8]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict, paths)) == list(map(predict, paths))


def test_a_model_for_an_npu_points_to_the_delegate_and_to_importing(shared, tmp_path):
    with pytest.raises(ModelError, match=r"NeutronGraph.*`delegate`.*`predictions`"):
        Predictor(resolve(shared / "models/yolov8n-int8.imx95.tflite", tmp_path))


def test_a_missing_delegate_is_an_error(shared, tmp_path):
    spec = resolve(shared / "models/yolov8n-int8.tflite", tmp_path, delegate=str(tmp_path / "libnpu.so"))
    with pytest.raises(ModelError, match=r"delegate cannot be loaded.*libnpu\.so"):
        Predictor(spec)


def test_a_missing_provider_is_an_error_even_beside_the_cpu(tmp_path):
    path = constant_model(tmp_path, [np.zeros((7, 50))])
    spec = resolve(path, labels=CLASSES, providers=["AbsentExecutionProvider", "CPUExecutionProvider"])
    with pytest.raises(ModelError, match="AbsentExecutionProvider is not available"):
        Predictor(spec)
    runtime = Predictor(resolve(path, labels=CLASSES)).runtime
    assert runtime == f"onnxruntime {onnxruntime.__version__} CPUExecutionProvider"


def test_a_model_replaced_after_it_was_keyed_is_not_run(tmp_path):
    spec = resolve(constant_model(tmp_path, [np.zeros((7, 50))]), labels=CLASSES)
    constant_model(tmp_path, [np.ones((7, 50))])
    with pytest.raises(ModelError, match="changed during the run"):
        Predictor(spec)


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    variables = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    module = "edgefirst_assets.models.runtimes.portable.onnx_engine"
    model = Path(edgefirst_assets.__file__).parent / "demo/models/street_float.onnx"
    code = f"from {module} import ort; ort.InferenceSession({str(model)!r})"
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    assert list(tmp_path.iterdir()) == []
