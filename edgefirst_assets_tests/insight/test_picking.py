import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image

from edgefirst_assets.commands.pick import pick_frames
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets_tests.toy import MODEL, Toy, cell_box


def pick(toy, count, name="out", **options):
    defaults = {"sessions": None, "model": None, "seed": None}
    return pick_frames(toy.project(), toy.folder / name, count, **defaults | options).frames


@pytest.fixture
def raw(footage):
    footage.add("labelled")
    for name in "xy":
        footage.add_raw(name)
    footage.edit_results("new", lambda rows: [row for row in rows if row["file_name"] != "f7.png"], ["y"])
    footage.run_steps()
    return footage


def test_disagreement_comes_first_and_the_rest_is_spread(raw):
    picks = pick(raw, 6)
    assert picks.select("session", "name", "disagreements").row(0) == ("y", "f7", 3)
    assert Counter(picks["session"]) == {"x": 3, "y": 3}


def test_uncertain_and_drifted_frames_come_first_and_near_repeats_never(tmp_path, no_report):
    toy = Toy(tmp_path)
    for name in "abc":
        toy.add_session(name, frames=6)
    for index in range(6):
        toy.write_frame(
            "usual", f"f{index}", {index: "cat", 15: "dog"}, brightness=140 if index == 4 else 230, seed=1
        )
        toy.write_frame(
            "usual", f"again{index}", {index: "cat", 15: "dog"}, brightness=145 if index == 4 else 230, seed=1
        )
        toy.write_frame("dark", f"f{index}", {index + 6: "cat", 14: "dog"}, brightness=70)
    toy.write_frame("usual", "black", {})
    toy.run_steps()
    picks = pick(toy, 100)
    usual = picks.filter(session="usual")["name"]
    assert (picks["session"][0], picks["drifted"][0], usual[0]) == ("dark", True, "f4")
    assert sorted(name[-1] for name in usual) == list("012345")


def test_frames_of_a_sequence_are_spread_in_time(footage):
    footage.add_clip("clip", 60, new=[range(1, 9)] * 3, old=[[60]])
    footage.run_steps()
    assert np.diff(pick(footage, 4)["name"].cast(int).sort()).min() >= 5


def test_the_pre_labels_are_the_model_s_and_say_so(raw):
    picks, out = pick(raw, 3, model="old"), raw.folder / "out"
    files = pl.read_csv(out / "picks.csv")["file"].to_list()
    assert sorted(files) == sorted(path.name for path in (out / "images").iterdir())
    session, name = picks.select("session", "name").row(0)
    assert (out / "images" / files[0]).read_bytes() == (raw.sessions / session / f"{name}.png").read_bytes()
    index = int(name[1:])
    expected = [
        ("cat", cell_box(index % 4)),
        ("cat", cell_box(4 + index % 4)),
        ("dog", cell_box(8 + index % 8)),
    ]

    image = ElementTree.parse(out / "cvat.xml").find("image")
    corners = [[float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")] for box in image]
    assert (image.get("name"), {box.get("source") for box in image}) == (files[0], {"auto"})
    assert corners == [[x, y, x + width, y + height] for _, (x, y, width, height) in expected]

    task = json.loads((out / "label_studio.json").read_text())[0]
    (prediction,) = task["predictions"]
    values = [each["value"] for each in prediction["result"]]
    assert (task.keys(), prediction["model_version"]) == ({"data", "predictions"}, "model-labelled by old")
    assert [
        (*each["rectanglelabels"], [each[key] * 0.64 for key in ("x", "y", "width", "height")])
        for each in values
    ] == expected


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["cvat.xml", "label_studio.json", "*"])
def test_pre_labels_that_nobody_checked_are_never_scored(raw, kept):
    pick(raw, 3)
    shutil.copytree(raw.folder / "out/images", raw.sessions / "picked/images")
    for path in (path for path in (raw.folder / "out").glob(kept) if path.is_file()):
        shutil.copy(path, raw.sessions / "picked")
    for model in ("new", "old"):
        raw.write_results(model, "picked", {})
    results = raw.run_steps()
    assert results["sessions"]["picked"]["state"] in ("failed", "unlabelled")
    assert results["models"]["new"]["frames"] == 12


def test_random_picks_are_seeded_and_even(raw):
    def draw(name, seed):
        frames = pick(raw, 8, name, seed=seed)
        shutil.rmtree(raw.folder / "corrections")
        return frames

    first, again, other = draw("first", 1), draw("again", 1), draw("other", 2)
    assert first.equals(again) and not first.equals(other)
    assert pick(raw, 99, seed=0).n_unique() == 24


def test_users_names_stay_names(tmp_path, no_report):
    toy = Toy(tmp_path, models=MODEL.replace('"cat"', '"<c&t\\u0001>"'))
    for index, name in enumerate(("=a b", "=a_b", "a<b")):
        toy.write_frame("s 1", name, {index: "cat"})
    toy.run_steps()
    pick(toy, 3)
    root = ElementTree.parse(toy.folder / "out/cvat.xml")
    assert {box.get("label") for box in root.iter("box")} == {"<c&t\ufffd>"}
    assert [Image.open(toy.folder / "out/images" / each.get("name")).size for each in root.iter("image")] == [
        (64, 64)
    ] * 3
    assert len(list((toy.folder / "out/images").iterdir())) == 3
    assert '"\'=a b"' in (toy.folder / "out/picks.csv").read_text()


@pytest.mark.slow
def test_refusals_name_the_remedy_and_write_nothing(raw):
    with pytest.raises(ConfigError, match="no command changes"):
        pick(raw, 1, "sessions/out")
    (raw.folder / "used").mkdir()
    (raw.folder / "used/notes.txt").touch()
    with pytest.raises(ConfigError, match="not empty"):
        pick(raw, 1, "used")
    raw.add_raw("z")
    with pytest.raises(StoreError, match="no current profile of z"):
        pick(raw, 1)
    for name in "xyz":
        shutil.rmtree(raw.sessions / name)
    with pytest.raises(ConfigError, match="--session"):
        pick(raw, 1)
    assert not (raw.folder / "out").exists()
    finished = raw.cli("pick", "--count", "2", "--session", "labelled", "out")
    assert "Wrote 2 frames of 1 session to out, model-labelled by `new`" in finished.stdout
    assert "biased" in finished.stdout
