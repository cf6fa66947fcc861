import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from edgefirst_assets.metrics.pooling.pool import ScoredModel, pool_model
from edgefirst_assets.metrics.state import kinds
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.statistics.coco import COCO_STATISTICS
from edgefirst_assets_tests.metrics.builders import (
    coco_frames,
    pycocotools_statistics,
    result,
    run,
    session,
    slice_metrics,
)


def split(folder, frames, cuts, **options):
    truths, predictions = frames
    bounds = zip([0, *cuts], [*cuts, len(truths)], strict=True)
    return [
        session(folder, truths[start:end], predictions[start:end], f"s{index:02}", **options)
        for index, (start, end) in enumerate(bounds)
    ]


def assert_equal(metrics, expected, tolerance=1e-9):
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def random_coco(seed, masks=False):
    """Boxes on a coarse grid and scores from a short list, so that IoUs, areas and scores all tie."""
    random = np.random.default_rng(seed)

    def box():
        return [
            *(random.integers(0, 4, 2) * 8).tolist(),
            *random.choice([16, 24, 32, 40, 88, 96, 104], 2).tolist(),
        ]

    def shape(bbox):
        pixels = np.zeros((160, 160), np.uint8, order="F")
        pixels[bbox[1] : bbox[1] + bbox[3], bbox[0] : bbox[0] + bbox[2]] = 1
        pixels[bbox[1] : bbox[1] + 8, : random.integers(40)] = 0
        return {"size": [160, 160], "counts": coco_mask.encode(pixels)["counts"].decode()}

    annotations, results = [], []
    for image in range(1, 10):
        objects = [(box(), int(random.integers(1, 4))) for _ in range(random.choice([0, 1, 3, 9]))]
        for bbox, category in objects:
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image, "category_id": category, "bbox": bbox}
                | {
                    "area": bbox[2] * bbox[3] * random.choice([1, 0.7]),
                    "iscrowd": int(random.random() < 0.15),
                }
                | ({"segmentation": shape(bbox)} if masks else {})
            )
        for _ in range(random.choice([0, 4, 20, 20, 450]) + (image == 1)):
            bbox, category = box(), int(random.integers(1, 5))
            if objects and random.random() < 0.3:
                near, category = objects[random.integers(len(objects))]
                bbox = (near + random.integers(0, 2, 4) * 4).tolist()
            results.append(
                {"image_id": image, "category_id": category, "score": int(random.integers(1, 12)) / 12}
                | ({"segmentation": shape(bbox)} if masks else {"bbox": bbox})
            )
    images = [{"id": image, "width": 160, "height": 160} for image in range(1, 10)]
    categories = [{"id": number, "name": f"c{number}"} for number in range(1, 5)]
    return {"images": images, "annotations": annotations, "categories": categories}, results


@pytest.mark.parametrize(
    ("task", "seed"), [*(("box", seed) for seed in range(12)), *(("mask", seed) for seed in range(12, 16))]
)
def test_random_data_equals_pycocotools_overall_by_class_and_by_session(tmp_path, task, seed):
    dataset, results = random_coco(seed, masks=task == "mask")
    frames = coco_frames(dataset, results, masks=task == "mask")
    model = result(
        *split(tmp_path, frames, [2, 6], tasks=frozenset({task})), declared=["c1", "c2", "c3", "c4"]
    )
    slices = slice_metrics(model)

    assert_equal(model.metrics, pycocotools_statistics(dataset, results, task))
    assert_equal(slices["label=c2"], pycocotools_statistics(dataset, results, task, catIds=[2]))
    assert_equal(slices["session=s01"], pycocotools_statistics(dataset, results, task, imgIds=[3, 4, 5, 6]))
    assert slices["size=medium"][f"{task}.ap"] == model.metrics[f"{task}.ap_medium"]


@pytest.mark.parametrize("block", [1, 150])
def test_classes_that_are_ranked_in_several_blocks_equal_pycocotools(tmp_path, monkeypatch, block):
    monkeypatch.setattr(kinds, "BLOCK_DETECTIONS", block)
    dataset, results = random_coco(0)
    assert len(results) > block
    model = result(*split(tmp_path, coco_frames(dataset, results), [2, 6]), declared=["c1", "c2", "c3", "c4"])
    assert_equal(model.metrics, pycocotools_statistics(dataset, results, "box"))
    assert_equal(
        slice_metrics(model)["label=c3"], pycocotools_statistics(dataset, results, "box", catIds=[3])
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_jackknifes_short_cuts_equal_evaluating_the_frames_that_are_left(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(kinds, "BLOCK_DETECTIONS", 1000**seed)
    sessions = split(tmp_path, coco_frames(*random_coco(seed)), [2, 6])
    pool = pool_model(ScoredModel("m", 0.4, (), sessions), ClassSettings(None, (), {}))
    ((task, whole),), chance = pool.states.items(), np.random.default_rng(seed)
    one_class = list(whole.split_by_class(len(pool.classes)))[1]
    for evidence in (whole, whole.of_size(2), whole.of_classes(np.array([0, 2])), one_class):
        for count in (1, 2, 6):
            folds = chance.integers(count, size=len(pool.frames), dtype=np.int8)
            rest = [evidence.of_frames(folds != fold) for fold in range(count)]
            expected = [task.evaluate(each, pool.threshold, task.metrics) for each in rest]
            for name in task.metrics:
                found = task.left_out(evidence, pool.threshold, name, folds, count)
                assert found == pytest.approx([each[name] for each in expected], abs=1e-14), name


@pytest.mark.parametrize(
    ("sizes", "areas"),
    [(["small"], [0, 32**2]), (["small", "medium"], [0, 96**2]), (["medium", "large"], [32**2, 1e10])],
)
def test_a_rule_on_sizes_classes_and_sessions_equals_pycocotools(tmp_path, sizes, areas):
    dataset, results = random_coco(3)
    where = {"size": sizes, "label": ["c1", "C3"], "session": ["s00", "s02"]}
    names = ["box.ap", "box.ap50", "box.ar10"]
    gate = {"candidate": "m", "rules": [{"metric": name, "min": 0.0, "where": where} for name in names]}
    sessions = split(tmp_path, coco_frames(dataset, results), [2, 4])
    rules = run([ScoredModel("m", 0.25, (), sessions)], gate).gate.rules
    expected = pycocotools_statistics(
        dataset, results, catIds=[1, 3], imgIds=[1, 2, 5, 6, 7, 8, 9], areaRng=[areas, *[[0, 0]] * 3]
    )
    assert expected["box.ap"] > 0
    assert [rule.value for rule in rules] == pytest.approx([expected[name] for name in names], abs=1e-9)


def test_results_are_identical_whatever_the_batches_and_the_order_of_sessions(tmp_path):
    frames = coco_frames(*random_coco(1))
    assert result(*split(tmp_path, frames, [4])) == result(*split(tmp_path, frames, [4], batch=1)[::-1])


@pytest.mark.slow
@pytest.mark.parametrize("cuts", [[], [43, 86], [1, 2, 50, 51, 128]])
def test_real_detections_equal_pycocotools_however_they_are_split(tmp_path, shared, cuts):
    dataset = json.loads((shared / "data/coco_val2017_129/instances.json").read_text())
    results = json.loads((shared / "data/detections/yolox_nano.json").read_text())
    model = result(*split(tmp_path, coco_frames(dataset, results), cuts))
    assert_equal(model.metrics, pycocotools_statistics(dataset, results))
    assert np.mean(model.curves["box"].precision_by_recall) == pytest.approx(model.metrics["box.ap50"])


@pytest.mark.parametrize(("task", "kind"), [("box", "bbox"), ("mask", "segm")])
def test_cocoapi_examples_give_the_reference_statistics(tmp_path, shared, task, kind):
    folder = shared / "data/cocoapi_parity"
    dataset = json.loads((folder / "instances_val2014_100.json").read_text())
    results = json.loads((folder / f"instances_val2014_fake{kind}100_results.json").read_text())
    reference = json.loads((shared / "data/reference_scores.json").read_text())["cocoapi_parity"][task]
    frames = coco_frames(dataset, results, masks=task == "mask")
    model = result(*split(tmp_path, frames, [30], tasks=frozenset({task})))
    assert [model.metrics[f"{task}.{name}"] for name in COCO_STATISTICS] == pytest.approx(reference, abs=1e-9)
