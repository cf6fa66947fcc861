import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

from edgefirst_assets.captures.files.settings import read_attributes
from edgefirst_assets.commands.export import export_sessions
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.imaging.masks import decode_class_map
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.tables import read_table

SCORED = [
    "session",
    "kind",
    "label",
    "group",
    "size",
    "ignore",
    "iscrowd",
    "difficult",
    "box_pixels",
    "area",
    "rle",
]


def project(folder, sessions):
    path = folder / f"{sessions}.toml"
    path.write_text(f'sessions = "{sessions}"\nstore = "{sessions}-store"\n')
    return Project(path)


def read(project):
    """Each session's table and facts."""
    steps = {name: session_plan(project, name).steps["annotations"] for name in project.sessions}
    for step in steps.values():
        step.ensure()
    return {
        name: (read_table(step.output.path), step.output.require().summary) for name, step in steps.items()
    }


def there_and_back(folder):
    original = project(folder, "sessions")
    export_sessions(original, folder / "out", None)
    return read(original), read(project(folder, "out"))


def assert_scored_alike(before, after):
    assert list(after) == list(before)
    for name, (table, facts) in before.items():
        assert_frame_equal(after[name][0].select(SCORED), table.select(SCORED), check_exact=True)
        assert [after[name][1][key] for key in ("frames", "labelled")] == [facts["frames"], facts["labelled"]]


def write_session(folder, files):
    for number, (name, content) in enumerate(files.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            pixels = np.full((10, 20, 3), number) if content is None else content
            Image.fromarray(np.array(pixels, np.uint8)).save(path)


@pytest.fixture
def folder(tmp_path):
    north = {
        "10.png": None,
        "2.jpg": None,
        "10.txt": "1 0.5 0.5 0.2 0.4",
        "2.txt": "",
        "classes.txt": "cat\ndog",
    }
    write_session(tmp_path / "sessions/north", {**north, "session.toml": 'light = "dusk"\nrain = true'})
    south = {"a.bmp": None, "a.txt": "0 0.1 0.1 0.9 0.1 0.5 0.9", "classes.txt": "dog\nbird"}
    write_session(tmp_path / "sessions/süd tor", south)
    write_session(tmp_path / "sessions/unlabelled", {"x.png": None})
    return tmp_path


def test_sessions_read_back_as_they_were(folder):
    assert_scored_alike(*there_and_back(folder))
    assert read_attributes(project(folder, "out").source("north")) == {"light": "dusk", "rain": "true"}
    table = pl.read_ipc(folder / "out/out.arrow")
    assert table.select("name", "frame", "image_id", "label", "label_index").rows() == [
        ("north", 1, "10", "dog", 1),
        ("north", 2, "2", None, None),
        ("süd tor", 1, "a", "dog", 1),
    ]
    exported = folder / "out/out/north/north_2.camera.jpeg"
    assert exported.read_bytes() == (folder / "sessions/north/2.jpg").read_bytes()


@pytest.mark.parametrize("source", ["coco_val2017_129", "voc_palette_masks", "cifar10_200", "caffe_lmdb"])
def test_real_data_reads_back_as_it_was(shared, tmp_path, source):
    shutil.copytree(shared / "data" / source, tmp_path / "sessions/real")
    before, after = there_and_back(tmp_path)
    assert_scored_alike(before, after)
    for key in ("bare_numbers", "semantic_labels", "ignore_index"):
        assert after["real"][1][key] == before["real"][1][key]
    assert before["real"][1]["category_ids"].items() <= after["real"][1]["category_ids"].items()


def test_a_mask_known_only_as_run_lengths_gets_a_png(tmp_path):
    crowd = {"id": 1, "image_id": 7, "category_id": 90, "bbox": [0, 5, 1, 5], "iscrowd": 1}
    crowd["segmentation"] = {"size": [10, 20], "counts": [5, 5, 190]}
    coco = {
        "images": [{"id": 7, "file_name": "a.png", "width": 20, "height": 10}],
        "categories": [{"id": 90, "name": "cat"}],
        "annotations": [crowd],
    }
    write_session(tmp_path / "sessions/s", {"a.png": None, "labels.json": json.dumps(coco)})
    assert_scored_alike(*there_and_back(tmp_path))
    png, index = pl.read_ipc(tmp_path / "out/out.arrow").select("mask", "label_index").row(0)
    assert (np.argwhere(decode_class_map(png)).tolist(), index) == ([[y, 0] for y in range(5, 10)], 90)


def test_class_maps_of_different_numberings_keep_their_meaning(tmp_path):
    for name, classes in (("a", "road\nsky"), ("b", "tree\nRoad")):
        files = {"images/x.png": np.zeros((1, 3, 3)), "masks/x.png": [[0, 1, 255]], "classes.txt": classes}
        write_session(tmp_path / "sessions" / name, files)
    _, after = there_and_back(tmp_path)
    assert {name: decode_class_map(table["mask"][0]).tolist() for name, (table, _) in after.items()} == {
        "a": [[0, 1, 255]],
        "b": [[2, 0, 255]],
    }
    assert after["b"][1]["semantic_labels"] == ["road", "sky", "tree"]


@pytest.mark.parametrize("name", ["alley", "dataset", "street"])
def test_an_export_reads_as_many_sessions_or_as_one(folder, name):
    for _ in range(2):
        export_sessions(project(folder, "sessions"), folder / name, ["north", "süd tor"])
    assert (folder / name / "dataset.arrow").read_bytes() == (folder / name / f"{name}.arrow").read_bytes()
    assert {session: len(table) for session, (table, _) in read(project(folder, name)).items()} == {
        "north": 2,
        "süd tor": 1,
    }
    shutil.copytree(folder / name, folder / "archive" / name)
    assert len(read(project(folder, "archive"))[name][0]) == 3


def test_an_export_cannot_share_a_sessions_name(folder):
    with pytest.raises(ConfigError, match="like north_dataset"):
        export_sessions(project(folder, "sessions"), folder / "north", None)


def test_numbers_and_names_do_not_mix(folder):
    (folder / "sessions/north/classes.txt").unlink()
    with pytest.raises(ConfigError, match="`north` has class numbers and `süd tor` has names"):
        export_sessions(project(folder, "sessions"), folder / "out", None)
    assert not (folder / "out").exists()


def test_an_untouched_export_is_replaced_whole(folder):
    sessions = project(folder, "sessions")
    assert export_sessions(sessions, folder / "out", None) == 4
    assert export_sessions(sessions, folder / "out", ["north"]) == 2
    assert [path.name for path in (folder / "out/out").iterdir()] == ["north"]
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("touched", ["notes.txt", "out.arrow", "out/north/north_1.camera.png", ".git/HEAD"])
def test_an_export_that_someone_has_worked_on_is_kept(folder, touched):
    sessions = project(folder, "sessions")
    export_sessions(sessions, folder / "out", None)
    write_session(folder / "out", {touched: "mine"})
    with pytest.raises(ConfigError, match="not an earlier export, or has been edited"):
        export_sessions(sessions, folder / "out", None)
    assert (folder / "out" / touched).read_text() == "mine"
