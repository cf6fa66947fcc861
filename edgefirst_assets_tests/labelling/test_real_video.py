import shutil

import polars as pl
import pytest

import edgefirst_assets as ea
from edgefirst_assets_tests.labelling.tools import batch_of, contents, export_cvat, export_label_studio

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("export", [export_cvat, export_label_studio])
def test_twice_round_the_loop(tmp_path, shared, command, monkeypatch, no_report, export):
    """MOTChallenge's labels stand in for the work in the labelling tool."""
    video = shared / "data/video/TUD-Campus"
    (tmp_path / "sessions").mkdir()
    shutil.copy(next(video.rglob("*.mp4")), tmp_path / "sessions")
    shutil.copy(shared / "models/yolov8n_int8.onnx", tmp_path / "model.onnx")
    (tmp_path / "edgefirst-assets.toml").write_text(
        'classes = ["person"]\n[models.nano]\npath = "model.onnx"\n'
    )
    monkeypatch.chdir(tmp_path)
    truth = pl.read_csv(next(video.rglob("gt.txt")), has_header=False).select(pl.nth(0, 2, 3, 4, 5)).rows()
    sessions, numbers = contents(tmp_path / "sessions"), {}
    ea.run(".")
    for name, options in (("hard", []), ("fair", ["--random"])):
        assert command("pick", "--count", 6, *options, name)[0] == 0
        numbers[name] = {
            each["image"]: int(each["file"].split("/")[-1]) for each in batch_of(tmp_path / name)
        }
        labels = {
            image: [("person", box) for frame, *box in truth if frame == number + 1]
            for image, number in numbers[name].items()
        }
        code, printed = command("import-labels", name, export(tmp_path / name, labels))
        assert code == 0 and "6 newly labelled" in printed
        results = ea.run(".")
    assert len({*numbers["hard"].values(), *numbers["fair"].values()}) == 12
    assert set(results.objects()["frame"]) == set(numbers["fair"].values())
    assert results["box.ap50"] > 0.5
    cache = next((tmp_path / "store/lmdb_cache").iterdir())
    assert [
        len(ea.open_cache(cache, **each)) for each in ({"groups": "train"}, {}, {"unlabelled": True})
    ] == [6, 12, 71]
    assert contents(tmp_path / "sessions") == sessions
