"""Results as other tools write them, and corners of COCO, from the files to the metrics."""

import numpy as np
import polars as pl
import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.captures import tool_files as tools
from edgefirst_assets_tests.captures.building import PHOTO, SIZE, coco, encoded, table_bytes, write
from edgefirst_assets_tests.captures.test_containers import FRAMES, video

pytestmark = pytest.mark.usefixtures("no_report")

BOX = [20, 10, 40, 30]
CAT = {"a.jpg": PHOTO, "l.json": coco({"segmentation": [[20, 10, 60, 10, 60, 40, 20, 40]]})}


def run(toy, session=None, results=None, settings="", above=""):
    write(toy.sessions / "s", session or {})
    write(toy.folder / "device", results or {})
    toy.configure(above, f'[models.m]\npredictions = "device"\n{settings}')
    found = toy.run_steps()
    assert found["incomplete"] == []
    return found["models"]["m"]["metrics"], found["warnings"]


def result(box=BOX, category=1, score=0.9):
    return {"image_id": 1, "category_id": category, "bbox": box, "score": score}


def table(**columns):
    return pl.DataFrame(
        {
            "name": ["a.camera"],
            "label": ["cat"],
            "box2d": [[0.2, 0.25, 0.2, 0.3]],
            "box2d_score": [0.9],
            **columns,
        }
    )


PROFILED = table(timing=[{"load": 1, "preprocess": 2, "inference": 3_000_000, "decode": 4}])
SCORED_COCO = coco(
    {"image_id": 2, "category_id": 5, "score": 0.9}, images=["a.jpg", "a.jpg"], categories={5: "cat"}
)
RESULTS = {
    "profiler": ({"s/predictions.parquet": table_bytes(PROFILED, parquet=True), "s/metrics.yaml": ""}, ""),
    "a whole COCO file": ({"s.json": SCORED_COCO}, ""),
    "pixels": ({"s/a.txt": "cat 0.9 20 10 60 40"}, 'text_format = "score_xyxy"'),
    "pixels from the corner": ({"s/a.txt": "0 20 10 40 30 0.9"}, "first_class = 0"),
    "CVAT": ({"s.xml": tools.cvat(tools.cvat_image("a.jpg", tools.cvat_box("cat", *BOX, score=0.9)))}, ""),
    "labelme": (
        {
            "s/a.json": tools.labelme(
                "a.jpg", tools.labelme_shape("cat", "rectangle", [20, 10], [60, 40], score=0.9)
            )
        },
        "",
    ),
    "Label Studio": (
        {
            "s.json": [
                tools.studio_task("a.jpg", tools.studio_box("cat", *BOX), under="predictions", score=0.9)
            ]
        },
        "",
    ),
}


@pytest.mark.parametrize("tool", RESULTS)
def test_one_detection_in_every_format(toy, tool):
    results, settings = RESULTS[tool]
    settings += '\ntext_format = "xywh_score"' * (tool == "pixels from the corner")
    metrics, warnings = run(toy, CAT, results, settings)
    assert (metrics["box.ap"], metrics["box.best_f1_threshold"], warnings) == (1, pytest.approx(0.9), [])
    if tool == "profiler":
        assert toy.results()["models"]["m"]["latency_ms"]["inference"]["p50"] == 3


def walk(first, score="0.9"):
    return "\n".join(f"{first + n},1,{3 * n},5,20,30,{score},-1,-1,-1" for n in range(FRAMES - 1))


@pytest.mark.parametrize("frames", ["video", "images"])
def test_mot_results_and_their_first_frame(toy, frames):
    session = (
        {"walk.mp4": video()} if frames == "video" else {f"img1/{n + 1:06}.jpg": PHOTO for n in range(FRAMES)}
    )
    metrics, warnings = run(toy, session | {"gt/gt.txt": walk(1, 1)}, {"s.txt": walk(1)})
    assert (metrics["box.ap"], warnings) == (1, [])
    assert set(pl.read_ipc(toy.store / "predictions/m/s.arrow")["object_id"].drop_nulls()) == {"1"}
    metrics, (warning,) = run(toy, results={"s.txt": walk(2)})
    assert metrics["box.ap"] < 0.6
    assert "set first_frame = 2" in warning
    assert run(toy, settings="first_frame = 2")[0]["box.ap"] == 1
    assert "no scores" in run(toy, results={"s.txt": walk(1, -1)})[1][0]


def test_ultralytics_counts_a_videos_frames_from_one(toy):
    lines = [f"0 {0.2 + 0.04 * n} 0.5 0.3 0.5" for n in range(FRAMES)]
    labels = {f"labels/clip_{n}.txt": line for n, line in enumerate(lines)} | {
        "clip.mp4": video(),
        "classes.txt": "cone",
    }
    results = {f"s/labels/clip_{n + 1}.txt": f"{line} 0.9" for n, line in enumerate(lines[:-1])}
    settings = 'text_format = "cxcywh_score"\n'
    assert "set first_frame = 1" in run(toy, labels, results, settings)[1][0]
    write(toy.folder / "device", {f"s/labels/clip_{FRAMES}.txt": f"{lines[-1]} 0.9"})
    assert "`first_frame`" in toy.run_steps()["incomplete"][0]
    metrics, warnings = run(toy, settings=f"{settings}first_frame = 1")
    assert (metrics["box.ap"], warnings) == (1, [])


def test_classes_that_count_from_one(toy):
    session = {"a.jpg": PHOTO, "a.txt": "0 0.2 0.25 0.2 0.3", "classes.txt": "cone\nvan"}
    assert "set first_class = 1" in run(toy, session, {"s.json": [result() | {"image_id": "a"}]})[1][0]
    metrics, warnings = run(toy, settings="first_class = 1")
    assert (metrics["box.ap"], warnings) == (1, [])


def test_image_ids_that_repeat_across_splits(toy):
    session = {"train/t.jpg": PHOTO, "train/l.json": coco({}, images=["t.jpg"])}
    session |= {"valid/a.jpg": PHOTO, "valid/l.json": coco({})}
    assert run(toy, session, {"s.json": [result()]})[0]["box.ap"] == 1


@pytest.mark.parametrize(
    ("image", "category", "false_positives"),
    [
        ({"not_exhaustive_category_ids": [1]}, 1, 0),
        ({"neg_category_ids": []}, 2, 0),
        ({"neg_category_ids": [2]}, 2, 1),
        ({}, 1, 1),
    ],
)
def test_lvis_counts_false_alarms_only_where_a_class_was_looked_for(toy, image, category, false_positives):
    document = coco({}, categories={1: "cat", 2: "dog"})
    document["images"][0] |= image
    results = {"s.json": [result([100, 50, 40, 30], category, 0.95), result()]}
    metrics, _ = run(toy, {"a.jpg": PHOTO, "l.json": document}, results)
    assert (metrics["box.false_alarms_per_frame"], metrics["box.recall"]) == (false_positives, 1)


@pytest.mark.parametrize("width", [40, 20])
def test_a_box_that_leaves_the_frame_is_found_whole_or_clipped(toy, width):
    session = {"a.jpg": PHOTO, "l.json": coco({"bbox": [180, 10, 40, 30]})}
    assert run(toy, session, {"s.json": [result([180, 10, width, 30])]})[0]["box.ap"] == 1


def test_an_ignored_object_is_not_missed(toy):
    session = {"a.jpg": PHOTO, "l.json": coco({}, {"bbox": [100, 50, 40, 30], "ignore": 1})}
    assert run(toy, session, {"s.json": [result()]})[0]["box.ap"] == 1


@pytest.mark.parametrize("metadata", [None, {"mask_interpretation": "sigmoid"}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_masks_of_confidences_are_cut_at_a_half(toy, dtype, metadata):
    mask = np.full(SIZE[::-1], 0.02)
    mask[10:40, 20:60] = 0.98
    png = encoded((mask * np.iinfo(dtype).max).astype(dtype))
    assert run(toy, CAT, {"s.arrow": table_bytes(table(mask=[png]), metadata)})[0]["mask.ap"] == 1


def test_a_score_floor_far_above_the_rivals(toy):
    every = [result([n, 50, 9, 9], score=score) for n, score in enumerate((0.002, 0.01, 0.3, 0.8))]
    write(toy.folder / "rival", {"s.json": every})
    (warning,) = run(toy, CAT, {"s.json": every[2:]}, '[models.rival]\npredictions = "rival"')[1]
    assert "`m` has no score under 0.3, and `rival` goes down to 0.002" in warning


def test_the_config_speaks_for_sessions_that_cannot_be_written_to(toy):
    session = CAT | {"a.txt": "", "session.toml": 'site = "own"'}
    presets = '[session."*"]\nformat = "yolo"\nsite = "any"\n'
    presets += '[session."s*"]\nformat = "coco"\nlight = "dusk"\n[session.t]'
    metrics, (warning,) = run(toy, session, {"s.json": [result()]}, above=presets)
    assert (metrics["box.ap"], toy.results()["sessions"]["s"]["attributes"]) == (
        1,
        {"site": "own", "light": "dusk"},
    )
    assert '[session."t"] matches no session' in warning
    toy.configure('[session."*"]\nformat = "images"', "")
    assert toy.run_steps()["sessions"]["s"]["state"] == "unlabelled"
    toy.configure('[session."*"]\ngroups = ["val"]')
    with pytest.raises(ConfigError, match="Move it up"):
        toy.project()


def test_a_loose_file_in_the_sessions_folder_is_named(toy):
    assert run(toy, CAT, {"s.json": [result()]})[1] == []
    write(toy.sessions, {"monday.tar.gz": "", "README.md": ""})
    assert "holds monday.tar.gz, which no session reads" in run(toy)[1][0]
