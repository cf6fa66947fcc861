import json
import shutil

import polars as pl
import pytest

from edgefirst_assets_tests.interop.tools import edgefirst_assets, installed, run, validator_figures

pytestmark = pytest.mark.interop

PHOTOS = "data/coco_val2017_129"
DETECTOR = "models/yolov8n-int8.tflite"


def configure(folder, sessions, **models):
    tables = (
        f"[models.{name}]\n" + "".join(f"{key} = {json.dumps(str(value))}\n" for key, value in keys.items())
        for name, keys in models.items()
    )
    (folder / "edgefirst-assets.toml").write_text(
        f"sessions = {json.dumps(str(sessions))}\n" + "".join(tables)
    )


@pytest.fixture(scope="module")
def twins(shared, tmp_path_factory):
    """Two sessions with the same file names, each of two labelled frames and one of background."""
    folder, source = tmp_path_factory.mktemp("twins"), shared / "data/edgefirst/validator"
    rows = pl.read_ipc(source / "ds/dataset.arrow")
    background = rows.filter(frame=3).select("name", "frame", "group").head(1)
    for session in ("north", "south"):
        shutil.copytree(source / "ds/dataset", folder / "sessions" / session / "dataset")
        table = pl.concat([rows.filter(pl.col("frame") < 3), background], how="diagonal")
        table.write_ipc(folder / "sessions" / session / "dataset.arrow")
    models = {
        name: {"path": source / f"{name}.onnx", "labels": source / "labels.txt"} for name in ("det", "seg")
    }
    configure(folder, "sessions", **models)
    return folder


@pytest.fixture(scope="module")
def photos(shared, tmp_path_factory):
    """The 129 photos as three sessions, one of them with attributes."""
    folder = tmp_path_factory.mktemp("photos")
    coco = json.loads((shared / PHOTOS / "instances.json").read_text())
    for part, name in enumerate(("a", "b", "c")):
        session, images = folder / "sessions" / name, coco["images"][part::3]
        session.mkdir(parents=True)
        for image in images:
            shutil.copyfile(shared / PHOTOS / "images" / image["file_name"], session / image["file_name"])
        ids = {image["id"] for image in images}
        annotations = [row for row in coco["annotations"] if row["image_id"] in ids]
        (session / "instances.json").write_text(
            json.dumps({**coco, "images": images, "annotations": annotations})
        )
    (folder / "sessions/a/session.toml").write_text('light = "day"\n')
    configure(folder, "sessions", detector={"path": shared / DETECTOR})
    edgefirst_assets("export", "dataset", "exported", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def figures_from_images(shared, tmp_path_factory):
    """The validator on the photos and the client's own table of them: nothing of ours is involved."""
    folder = tmp_path_factory.mktemp("images")
    shutil.copytree(shared / PHOTOS / "images", folder / "dataset/dataset")
    shutil.copyfile(shared / "data/edgefirst/coco_val2017_129.arrow", folder / "dataset/dataset.arrow")
    return validator_figures(6, shared / DETECTOR, "dataset", cwd=folder)


def assert_scores_alike(figures, reference):
    assert figures["truths"] == reference["truths"] == [1196]
    for name in ("map50", "map"):
        assert figures[name] == pytest.approx(reference[name], abs=0.5)  # percent


@pytest.mark.parametrize(("model", "tasks"), [("det", 1), ("seg", 2)])
@pytest.mark.parametrize("version", [4, 6])
def test_each_validator_scores_our_cache_with_its_background_frames(shared, twins, version, model, tasks):
    out, source = f"{model}{version}.db", shared / "data/edgefirst/validator"
    edgefirst_assets("export", "validator-cache", "--model", model, "--validator", version, out, cwd=twins)
    labels = ("--model-labels", source / "labels.txt")
    figures = validator_figures(version, source / f"{model}.onnx", out, *labels, cwd=twins)
    # The model finds the same two objects on each of the six frames, so its mAP would hang on tied scores.
    assert (figures["truths"], figures["predictions"]) == ([8], [12])
    assert (figures["recall"], figures["precision"]) == ([100] * tasks, [66.67] * tasks)


def test_validator_6_scores_our_cache_as_it_scores_the_images(shared, photos, figures_from_images):
    edgefirst_assets(
        "export", "validator-cache", "--model", "detector", "--validator", 6, "v6.db", cwd=photos
    )
    # Without prefetching, the validator never hands a cached tensor to a TFLite model, not even its own.
    figures = validator_figures(6, shared / DETECTOR, "v6.db", "--prefetch-depth", 1, cwd=photos)
    assert_scores_alike(figures, figures_from_images)


def test_the_client_accepts_our_dataset(photos):
    printed = run(installed("validator6", "edgefirst-client"), "validate-snapshot", "exported", cwd=photos)
    assert "Snapshot structure is valid" in printed


def test_validator_6_scores_our_dataset_as_it_scores_the_clients(shared, photos, figures_from_images):
    assert_scores_alike(validator_figures(6, shared / DETECTOR, "exported", cwd=photos), figures_from_images)


def test_our_dataset_read_back_as_sessions_gives_the_same_metrics(shared, photos, tmp_path):
    tables = []
    for sessions in ("sessions", "exported"):
        folder = tmp_path / sessions
        folder.mkdir()
        configure(folder, photos / sessions, segmenter={"path": shared / "models/yolov8n-seg-int8.tflite"})
        edgefirst_assets("run", cwd=folder)
        table = pl.read_ipc(folder / "store/validation_metrics/metrics.arrow")
        tables.append({tuple(key): value for *key, value in table.iter_rows() if "latency" not in key[2]})
    assert tables[0]["segmenter", "light=day", "mask.ap"] > 0.2
    assert tables[1] == tables[0]
