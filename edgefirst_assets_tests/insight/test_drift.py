import shutil

import cv2
import numpy as np
import pytest
from scipy import stats

from edgefirst_assets import open_results
from edgefirst_assets.insight.drift import PredictionInterval, Reference
from edgefirst_assets.insight.profile import ModelProfile, Profile, Spread
from edgefirst_assets.pipeline.steps import session_profile_builder as building
from edgefirst_assets_tests.photos import deal_photos, materialize, model_block
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, Toy, run_command


def profile(brightness=0.4, *, frames=100, deviation=0.02, classes=None):
    model = ModelProfile(
        {"mean_score": Spread(0.7, 0.05, frames)}, classes or {"car": 0.95, "truck": 0.05}, False
    )
    return Profile(frames, {"brightness": Spread(brightness, deviation, frames)}, {"m": model})


def test_without_errors_or_bounds_the_chance_is_student_s():
    values = np.random.default_rng(0).normal(size=12)
    scale = values.std(ddof=1) * np.sqrt(1 + 1 / 12)
    predictive = PredictionInterval(values, [0] * 12, (0.2, 5))
    for distance in (1, 2.5, 4):
        expected = 2 * stats.t.sf(distance, 11)
        assert predictive.tail(values.mean() + distance * scale, 0) == pytest.approx(expected, rel=0.01)


def test_a_session_is_judged_by_how_much_the_labelled_ones_differ():
    alike = Reference([profile(each) for each in (0.39, 0.4, 0.41, 0.4)], "m")
    varied = Reference([profile(each) for each in (0.15, 0.3, 0.45, 0.6)], "m")
    assert alike.reasons(profile(0.2)) == [
        "Darker: brightness is 0.20, against 0.39 to 0.41 in labelled sessions."
    ]
    assert varied.reasons(profile(0.2)) == []
    assert alike.reasons(profile(0.36, frames=100_000)) == []  # certain, and not worth a look


def test_one_odd_frame_is_no_drift():
    reference = Reference([profile(each, deviation=0.15) for each in (0.39, 0.4, 0.41, 0.4)], "m")
    assert reference.reasons(profile(0.2, frames=1, deviation=0)) == []
    assert reference.reasons(profile(0.2, frames=50, deviation=0.1))


def test_cars_that_become_trucks_are_named():
    reasons = Reference([profile() for _ in range(4)], "m").reasons(
        profile(classes={"car": 0.5, "truck": 0.5})
    )
    assert "More `truck`: 50% of what `m` finds, against 5% in labelled sessions." in reasons


@pytest.fixture
def toy(tmp_path):
    """`dark` and `usual` have no labels."""
    toy = Toy(tmp_path / "project")
    for name in ("a", "b", "c", "usual"):
        scenes = toy.add_session(name, frames=6)
    toy.labels("usual").unlink()
    for name, scene in scenes.items():
        toy.write_frame("dark", name, scene, brightness=70)
    return toy


@pytest.mark.slow
def test_drift_stands_beside_the_verdict_everywhere_and_decides_nothing(toy):
    line = "Session `dark` differs from the labelled sessions: darker."
    toy.configure(models=MODEL + '[gate]\ncandidate = "toy"\nrules = [{ metric = "box.ap", min = 0.5 }]')
    finished = run_command(STOCK_COMMAND, toy.folder)
    assert (finished.returncode, toy.results()["drift"]["line"]) == (0, line), finished.stdout
    for name, shown in (("summary.md", line), ("report.html", line.replace("`dark`", "<code>dark</code>"))):
        assert shown in (toy.store / "validation_metrics" / name).read_text().replace("\\", "")
    assert "Darker: brightness is" in (toy.store / "validation_metrics/report.html").read_text()
    profiles = open_results(toy.folder).profiles()
    assert profiles.select("session", "frames", "labelled", "drifted").rows() == [
        *((name, 6, True, False) for name in "abc"),
        ("dark", 6, False, True),
        ("usual", 6, False, False),
    ]
    assert profiles["detections_per_frame"].to_list() == [2] * 5


def test_labels_on_a_drifted_session_end_its_drift_and_cost_no_profile(toy, no_report):
    toy.run_steps()
    before = toy.files()
    shutil.copy(toy.labels("a"), toy.labels("dark"))
    assert toy.run_steps()["drift"]["line"] == "Nothing unusual in 1 session without labels."
    assert all(toy.files()[name] == before[name] for name in before if name.startswith("session_profile"))


def test_a_new_threshold_needs_no_pixels(toy, no_report, monkeypatch):
    before = toy.run_steps()["profiles"]["dark"]
    monkeypatch.setattr(building, "pixel_stats", None)
    toy.configure(models=MODEL + "threshold = 0.5")
    after = toy.run_steps()["profiles"]["dark"]
    assert (after["brightness"], after["models"]["toy"]["detections_per_frame"]) == (before["brightness"], 0)


def test_without_a_cache_or_labels_copies_of_a_file_are_still_frozen(footage):
    for name in footage.add_raw("stuck").keys() - {"f0"}:
        shutil.copy(footage.sessions / "stuck/f0.png", footage.sessions / f"stuck/{name}.png")
    footage.gate()
    results = footage.run_steps()
    entry = results["profiles"]["stuck"]
    assert (entry["brightness"], entry["frozen"], entry["models"]["new"]["agreement.f1"]) == (
        None,
        11 / 12,
        1,
    )
    assert results["drift"]["line"] == "1 of 1 session has black, frozen or repeated frames."


def test_results_that_an_unlabelled_session_lacks_or_garbles_never_fail_it(footage):
    for name in "abc":
        footage.add(name)
    footage.add_raw("raw")
    footage.results_file("old", "raw").unlink()
    footage.results_file("new", "raw").write_text("[")
    results = footage.run_steps()
    assert (results["gate"]["verdict"], results["profiles"]["raw"]["models"]) == ("ship", {})
    (warning,) = results["warnings"]
    assert "raw.json" in warning
    shutil.copy(footage.labels("a"), footage.labels("raw"))
    footage.write_results("old", "raw", {})
    assert footage.run_steps()["sessions"]["raw"]["state"] == "failed"


CHANGES = {
    "dark": ("Darker", lambda image: (image * 0.35).astype(np.uint8)),
    "blurred": ("More blurred", lambda image: cv2.GaussianBlur(image, (0, 0), image.shape[1] / 150)),
    "swapped": ("Bluer in colour, as if red and blue were swapped", lambda image: image[..., ::-1]),
    "frozen": ("Frozen", lambda image: image),
    "unchanged": (None, lambda image: image),
}


def frames_of_video(path):
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        yield frame


@pytest.mark.slow
@pytest.mark.parametrize("source", ["photos", "KITTI-17", "TUD-Stadtmitte"])
def test_real_sessions_are_flagged_for_what_was_done_to_them(shared, tmp_path, source):
    if source == "photos":
        deal_photos(shared, tmp_path, 6)
        images = [cv2.imread(str(path)) for path in sorted((tmp_path / "sessions/s5").glob("*.jpg"))]
        shutil.rmtree(tmp_path / "sessions/s5")
    else:
        clips = np.array_split(
            np.stack([*frames_of_video(shared / f"data/video/{source}/{source}.mp4")][::2]), 5
        )
        images = clips.pop(2)
        for index, clip in enumerate(clips):
            (folder := tmp_path / f"sessions/s{index}").mkdir(parents=True)
            (folder / "classes.txt").write_text("person")
            for number, image in enumerate(clip):
                cv2.imwrite(str(folder / f"{number:03}.jpg"), image)
                (folder / f"{number:03}.txt").write_text("0 0.5 0.5 0.1 0.2")
    for name, (_, change) in CHANGES.items():
        (folder := tmp_path / "sessions" / name).mkdir()
        for number, image in enumerate(images):
            # Encoded anew each time, so that no two files of the frozen session are equal.
            quality = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_RST_INTERVAL, number + 1)
            cv2.imwrite(
                str(folder / f"{number:03}.jpg"), change(images[0] if name == "frozen" else image), quality
            )
    profiles = materialize(tmp_path, model_block(shared, "m", "yolox_nano.onnx"))["profiles"]
    causes = [words for words, _ in CHANGES.values() if words]
    for name, (words, _) in CHANGES.items():
        given = [
            cause for cause in causes if any(each.startswith(cause) for each in profiles[name]["reasons"])
        ]
        assert (given, profiles[name]["drifted"]) == ([words] if words else [], bool(words)), profiles[name]
