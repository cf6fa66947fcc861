"""Keypoints against pycocotools, and by hand."""

import contextlib
import copy
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import edgefirst_assets as ea
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.statistics.coco import KEYPOINT_STATISTICS
from edgefirst_assets.schema.skeletons import COCO_PERSON, Skeleton, Skeletons
from edgefirst_assets_tests.metrics.builders import found, result, run, session, truth
from edgefirst_assets_tests.photos import deal_coco, deal_results, model_block
from edgefirst_assets_tests.toy import Toy

POSE = frozenset({"pose", "box"})
HAND = Skeletons({"hand": Skeleton(("wrist", "thumb"), (0.1, 0.05))})


def by_pycocotools(document, results, sigmas=None):
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = copy.deepcopy(document)
        labels.createIndex()
        scoring = COCOeval(labels, labels.loadRes(copy.deepcopy(results)), "keypoints")
        if sigmas is not None:
            scoring.params.kpt_oks_sigmas = np.array(sigmas)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    values = [None if value == -1 else pytest.approx(value, abs=1e-6) for value in scoring.stats]
    return dict(zip(KEYPOINT_STATISTICS, values, strict=True))


def statistics(metrics):
    return {name: metrics[f"pose.{name}"] for name in KEYPOINT_STATISTICS}


def real_project(shared, folder, count):
    project, photos = Toy(folder), shared / "data/coco_val2017_129/images"
    document = json.loads((shared / "data/keypoints/person_keypoints_50_of_129.json").read_text())
    return (
        project,
        document,
        deal_coco(document, folder, count, lambda path, _: path.symlink_to(photos / path.name)),
    )


def test_coco_sigmas_are_pycocotools():
    assert pytest.approx(COCOeval(iouType="keypoints").params.kpt_oks_sigmas) == COCO_PERSON.sigmas


@pytest.mark.parametrize("count", [1, pytest.param(7, marks=pytest.mark.slow)])
def test_real_results_score_as_in_pycocotools(shared, tmp_path, no_report, count):
    project, document, sessions = real_project(shared, tmp_path, count)
    # Tied scores rank in the order of the frames, so pycocotools is given that order.
    order = {
        image: place for place, image in enumerate(each for ids in sessions.values() for each in sorted(ids))
    }
    files = sorted((shared / "data/keypoints").glob("results_*.json"))
    results = {f"m{number}": json.loads(file.read_text()) for number, file in enumerate(files)}
    for name, rows in results.items():
        deal_results(rows, tmp_path / name, sessions)
    project.configure(models="".join(f'[models.{name}]\npredictions = "{name}"\n' for name in results))
    models = project.run_steps()["models"]

    def renumbered(rows, key):
        return [row | {key: order[row[key]]} for row in rows]

    document |= {
        "images": renumbered(document["images"], "id"),
        "annotations": renumbered(document["annotations"], "image_id"),
    }
    assert len(results) == 3
    for name, rows in results.items():
        assert statistics(models[name]["metrics"]) == by_pycocotools(document, renumbered(rows, "image_id"))
        assert models[name]["tasks"] == ["pose", "keypoint"]
        assert models[name]["slices"]["keypoint=left_wrist"]["metrics"]["keypoint.error"] > 0


def random_scene(rng, sigmas):
    """Crowds, objects without keypoints, two classes, and frames with over twenty results."""
    count, people, results = len(sigmas), [], []
    for image in range(rng.integers(1, 6)):
        for _ in range(rng.integers(0, 4) + (image == 0)):
            box = np.append(rng.uniform(0, 100, 2), rng.uniform(10, 180, 2))
            points = box[:2] + rng.random((count, 2)) * box[2:]
            seen = rng.integers(0, 3, count) * (rng.random() > 0.2)
            kind = {"image_id": image, "category_id": int(rng.integers(1, 3))}
            keypoints = (np.column_stack([points, seen]) * (seen > 0)[:, None]).ravel().tolist()
            people.append(
                kind
                | {
                    "id": len(people) + 1,
                    "bbox": box.tolist(),
                    "area": float(box[2:].prod() * rng.choice([0.4, 1])),
                }
                | {
                    "iscrowd": int(rng.random() < 0.15),
                    "keypoints": keypoints,
                    "num_keypoints": int((seen > 0).sum()),
                }
            )
            for _ in range(rng.choice([1, 2, 3, 25])):
                moved = points + rng.normal(0, rng.choice([1, 4, 10, 60]), points.shape)
                keypoints = np.column_stack([moved, rng.random(count)]).ravel().tolist()
                results.append(kind | {"score": float(rng.random()), "keypoints": keypoints})
    images = [{"id": each, "width": 300, "height": 300} for each in range(image + 1)]
    categories = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    return {"images": images, "annotations": people, "categories": categories}, results


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.booleans())
def test_random_scenes_score_as_in_pycocotools_however_they_are_split(tmp_path_factory, seed, has_own):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("records")
    sigmas = tuple(rng.uniform(0.02, 0.2, 4)) if has_own else COCO_PERSON.sigmas
    document, results = random_scene(rng, sigmas)

    def as_truth(row):
        columns = {"area": row["area"], "iscrowd": bool(row["iscrowd"]), "keypoints": row["keypoints"]}
        return truth(str(row["category_id"]), row["bbox"], **columns)

    def as_found(row):
        points = np.reshape(row["keypoints"], (-1, 3))[:, :2]
        box = [*points.min(axis=0), *np.ptp(points, axis=0)]
        return found(str(row["category_id"]), box, row["score"], keypoints=row["keypoints"])

    skeletons = Skeletons({"*": Skeleton(sigmas=sigmas)} if has_own else {})
    parts = [each for each in np.array_split(range(len(document["images"])), rng.integers(1, 4)) if len(each)]
    sessions = [
        session(
            folder,
            [
                [as_truth(row) for row in document["annotations"] if row["image_id"] == image]
                for image in images
            ],
            [[as_found(row) for row in results if row["image_id"] == image] for image in images],
            f"s{number}",
            batch=2,
            tasks=POSE,
            skeletons=skeletons,
        )
        for number, images in enumerate(parts)
    ]
    assert statistics(result(*sessions).metrics) == by_pycocotools(document, results, sigmas)


def test_evaluate_takes_sigmas_and_warns_without_them():
    sigmas = [0.05, 0.1, 0.02]
    document, results = random_scene(np.random.default_rng(3), sigmas)
    scored = ea.evaluate(document, results, keypoints={"*": {"sigmas": sigmas}})
    assert statistics(scored.document["models"]["model"]["metrics"]) == by_pycocotools(
        document, results, sigmas
    )
    assert not [each for each in scored.warnings if "sigmas" in each]
    assert [each for each in ea.evaluate(document, results).warnings if "default to 1/3 each" in each]
    misspelt = ea.evaluate(document, results, keypoints={"c": {"sigmas": sigmas}})
    assert "[keypoints.c] does not match any class. Check its spelling." in misspelt.warnings


def hand(thumb_off=0.0, score=0.9):
    return found("hand", [0, 0, 100, 100], score, keypoints=[10.0, 10.0, 1.0, 50 + thumb_off, 50.0, 1.0])


def hands(folder, results, name="s", **changes):
    label = truth("hand", [0, 0, 100, 100], keypoints=[10.0, 10.0, 2.0, 50.0, 50.0, 2.0])
    return session(
        folder, [[label]] * len(results), results, name, **{"tasks": POSE, "skeletons": HAND} | changes
    )


def test_each_keypoints_error_is_over_the_objects_found_and_its_recall_over_all(tmp_path):
    # The thumb may be off by 0.05 * 100 * 2.355 = 11.8 pixels.
    scored = result(hands(tmp_path, [[hand(3)], [hand(12)], [hand(40, score=0.1)], []]))
    slices = {part.value: part.metrics for part in scored.slices if part.key == "keypoint"}
    assert slices == {
        "wrist": {"keypoint.recall": 0.5, "keypoint.error": 0, "keypoint.error_pixels": 0},
        "thumb": {
            "keypoint.recall": 0.25,
            "keypoint.error": pytest.approx(0.075),
            "keypoint.error_pixels": 7.5,
        },
    }
    assert [part.truths for part in scored.slices if part.key == "session"] == [4]


def test_a_keypoint_outside_the_window_is_not_scored(tmp_path):
    scored = result(hands(tmp_path, [[hand(90)]], window=(0, 0, 40, 40)))
    assert scored.metrics["pose.ap"] == pytest.approx(1)
    assert [part.value for part in scored.slices if part.key == "keypoint"] == ["wrist"]


def verdict_of(folder, rule, off):
    def model(name, thumb_off):
        sessions = [hands(folder, [[hand(thumb_off)]] * 60, f"s{number}") for number in range(4)]
        return ScoredModel(name, 0.25, (), sessions)

    return run(
        [model("new", off), model("old", 0)], {"candidate": "new", "baseline": "old", "rules": [rule]}
    ).gate


def test_the_gate_sees_keypoints_that_move_inside_equal_boxes(tmp_path):
    rule = {"metric": "keypoint.recall", "max_drop": 0.1, "where": {"keypoint": "*"}}
    gate = verdict_of(tmp_path, rule, 20)
    assert {each.slice: each.outcome for each in gate.rules} == {
        "keypoint=wrist": "pass",
        "keypoint=thumb": "fail",
    }
    # Were the two taken for identical, no difference would need no evidence.
    assert verdict_of(tmp_path, {"metric": "pose.ap50", "max_drop": 0}, 1).verdict == "inconclusive"


def test_only_a_keypoints_own_metrics_are_sliced_by_keypoint(tmp_path):
    with pytest.raises(ConfigError, match="no value for a single keypoint"):
        verdict_of(tmp_path, {"metric": "pose.ap", "min": 0.1, "where": {"keypoint": "wrist"}}, 0)


def test_another_number_of_keypoints_is_refused(tmp_path):
    three = [[found("hand", [0, 0, 9, 9], keypoints=[1.0] * 9)]]
    with pytest.raises(ModelError, match="3 keypoints, but its class has 2 sigmas"):
        hands(tmp_path, three)
    with pytest.raises(ModelError, match="3 keypoints, but the labels have 2"):
        hands(tmp_path, three, skeletons=Skeletons())


def test_a_session_whose_results_have_no_keypoints_does_not_count_as_blind(tmp_path):
    boxes = hands(tmp_path, [[found("hand", [0, 0, 100, 100])]], "b", tasks=frozenset({"box"}), imported=True)
    scored = result(hands(tmp_path, [[hand()]], "a", imported=True), boxes)
    assert scored.tasks == ["box"]
    assert "the results for `b` are for another task" in scored.warnings[0]


@pytest.mark.slow
def test_the_real_models_score_as_their_references_and_the_damaged_twin_is_blocked(shared, tmp_path):
    project, _, _ = real_project(shared, tmp_path, 1)
    files = {
        "good": "yolo26n-pose_int8",
        "damaged": "yolo26n-pose_full_integer_quant",
        "v8": "yolov8n-pose_int8",
    }
    blocks = [
        model_block(shared, name, f"{file}.tflite", 'labels = ["person"]' if name == "v8" else "")
        for name, file in files.items()
    ]
    gate = '[gate]\ncandidate = "damaged"\nbaseline = "good"\nindependent_frames = true\n'
    project.configure(models="".join(blocks) + gate + '[[gate.rules]]\nmetric = "pose.ap"\nmax_drop = 0.02\n')
    results = project.run_steps()
    scores = {name: model["metrics"]["pose.ap"] for name, model in results["models"].items()}
    assert scores == pytest.approx({"good": 0.6466, "damaged": 0.3446, "v8": 0.1159}, abs=0.01)
    assert results["gate"]["verdict"] == "block"
    report = (project.store / "validation_metrics/report.html").read_text()
    assert 'class="skeleton"' in report and 'id="keypoints"' in report


def test_landmarks_of_another_form_leave_the_boxes_scored():
    document, _ = random_scene(np.random.default_rng(3), [0.1])
    results = [row | {"score": 0.9, "keypoints": [1, 2, 3, 4]} for row in document["annotations"]]
    scored = ea.evaluate(document, results)
    assert scored.document["models"]["model"]["tasks"] == ["box"]
    assert [each for each in scored.warnings if "`keypoints` are not x, y, score triples" in each]
