import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from edgefirst_assets.commands.export import export_calibration
from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.toy import MODEL


def exported(toy, count, name="out", sessions=None, *, as_images=False):
    return export_calibration(toy.project(), toy.folder / name, "toy", count, sessions, as_images=as_images)


def test_tensors_and_images_are_what_the_model_takes(toy):
    toy.configure(models=f'{MODEL}channels = "bgr"\nnormalize = "signed"')
    for index in range(3):
        toy.write_frame("=new", f"f{index}", {index: "cat"})
    finished = toy.cli("export", "calibration", "--model", "toy", "--count", "2", "out")
    assert finished.stdout.strip() == "Wrote 2 tensors of 1 session to out"
    listed = pl.read_csv(toy.folder / "out/frames.csv")
    assert listed["session"].to_list() == ["'=new"] * 2
    exported(toy, 2, "images", as_images=True)
    for file, name in listed.select("file", "name").rows():
        rgb = np.array(Image.open(toy.sessions / f"=new/{name}.png"))
        tensor = np.load(toy.folder / "out" / file)
        assert tensor.dtype == np.float32
        np.testing.assert_allclose(tensor, rgb[..., ::-1].transpose(2, 0, 1)[None] / 127.5 - 1, atol=1e-6)
        assert np.array_equal(Image.open(toy.folder / "images" / file.replace("npy", "png")), rgb)
    for name in ("out", "sessions/out"):
        with pytest.raises(ConfigError, match=r"not empty|no command changes"):
            exported(toy, 2, name)


def test_scored_frames_and_their_copies_come_last_with_a_warning(toy):
    toy.add_session("scored", frames=4)
    toy.add_session("training", frames=2)
    (toy.sessions / "training/session.toml").write_text('group = "train"')
    toy.write_frame("new", "f", {1: "dog"})
    shutil.copy(toy.sessions / "scored/f000.png", toy.sessions / "new/copy.png")
    done = exported(toy, 3)
    assert (done.frames["session"].to_list(), done.warnings) == (["new", "training", "training"], [])
    assert "copy" not in done.frames["name"]
    (warning,) = exported(toy, 5, "more").warnings
    assert "2 frames that the gate scores" in warning
    assert "only 4 distinct frames" in exported(toy, 9, "all", ["scored"]).warnings[0]


def test_a_long_still_session_does_not_crowd_out_the_others(toy):
    for index in range(60):
        toy.write_frame("still", f"f{index}", {0: "cat"})
    for index in range(3):
        toy.write_frame("busy", f"f{index}", {4 + index: "dog", 9 + index: "cat"})
    assert sorted(exported(toy, 4).frames["session"]) == ["busy", "busy", "busy", "still"]
