"""What counts as one unit of evidence."""

import itertools
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from edgefirst_assets_tests.captures.test_containers import video
from edgefirst_assets_tests.gate.rivals import DROP
from edgefirst_assets_tests.toy import Toy

WIDTH, HEIGHT, SIDE = 192, 144, 24
FLOOR = '{ metric = "box.recall", min = 0.5 }'


def recode(source, target):
    """Copy a session's images as larger JPEGs."""
    target.mkdir()
    for path in source.glob("*.png"):
        Image.open(path).resize((160, 160), Image.Resampling.NEAREST).save(
            target / f"{path.stem}.jpg", quality=85
        )


def footage(day, frames, *, camera=0, empty_ends=0):
    """A fixed camera's frames, each with the boxes of the three things that wander through its view."""
    scenery = np.random.default_rng(camera).integers(256, size=(9, 12, 3), dtype=np.uint8)
    background, random = (
        cv2.resize(scenery, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC),
        np.random.default_rng(day),
    )
    phases, speeds, colours = (
        random.uniform(0, 7, (3, 2)),
        random.uniform(0.02, 0.06, (3, 2)),
        random.integers(256, size=(3, 3)),
    )
    for index in range(frames):
        corners = (1 + np.sin(phases + speeds * index)) / 2 * (WIDTH - SIDE, HEIGHT - SIDE)
        boxes = [[*map(int, corner), SIDE, SIDE] for corner in corners] * (
            empty_ends <= index < frames - empty_ends
        )
        pixels = background.copy()
        for (left, top, _, _), colour in zip(boxes, colours, strict=False):
            pixels[top : top + SIDE, left : left + SIDE] = colour
        yield np.clip(pixels + random.normal(0, 2, pixels.shape), 0, 255).astype(np.uint8), boxes


class Cameras(Toy):
    """Imported results that find every object."""

    def add(self, session, frames, *, suffix="jpg", scale=1, settings="", labelled=True):
        (folder := self.sessions / session).mkdir()
        images, objects = [], []
        for index, (pixels, boxes) in enumerate(frames):
            name = f"{index + 1}.{suffix}"
            cv2.imwrite(str(folder / name), cv2.resize(pixels, None, fx=scale, fy=scale))
            images.append({"id": index, "file_name": name})
            objects += [
                {"image_id": index, "category_id": 1, "bbox": [scale * each for each in box]} for box in boxes
            ]
        annotations = [each | {"id": number} for number, each in enumerate(objects, 1)]
        if labelled:
            document = {
                "images": images,
                "annotations": annotations,
                "categories": [{"id": 1, "name": "cat"}],
            }
            self.labels(session).write_text(json.dumps(document))
            (self.folder / "new").mkdir(exist_ok=True)
            (self.folder / f"new/{session}.json").write_text(
                json.dumps([each | {"score": 0.9} for each in objects])
            )
        (folder / "session.toml").write_text(settings)

    def judged(self, settings=""):
        """The verdict, and the number of units."""
        table = f'[gate]\ncandidate = "new"\n{settings}\nrules = [{FLOOR}]'
        self.configure(models=f'[models.new]\npredictions = "new"\n{table}')
        gate = self.run_steps()["gate"]
        return gate["verdict"], gate["rules"][0]["units"]


@pytest.fixture
def cameras(tmp_path, no_report):
    return Cameras(tmp_path / "project")


def test_copies_in_other_encodings_sizes_and_lengths_count_once(cameras):
    drive = list(footage(1, 40))
    cameras.add("original", drive, suffix="png")
    cameras.add("larger", drive, scale=2)
    cameras.add("trimmed", drive[9:30], suffix="webp")
    cameras.add("every_third", drive[::3])
    assert cameras.judged() == ("inconclusive", 1)
    assert "3 repeated units not counted" in cameras.results()["evidence"]["line"]
    assert cameras.judged('scope = "recorded"')[0] == "ship"


@pytest.mark.parametrize("overlap", [0, 3])
def test_pieces_of_one_recording_count_once_in_whatever_order_they_arrive(cameras, overlap):
    recording = list(footage(1, 80))
    for piece, units in ((0, 1), (2, 2), (4, 3), (3, 2), (1, 1)):
        cameras.add(f"piece_{'xbzak'[piece]}", recording[15 * piece : 15 * piece + 15 + overlap])
        assert cameras.judged()[1] == units


def test_an_unlabelled_piece_joins_its_neighbours(cameras):
    recording = list(footage(1, 45))
    for piece in range(3):
        cameras.add(f"piece_{piece}", recording[15 * piece : 15 * piece + 15], labelled=piece != 1)
    assert cameras.judged()[1] == 1


@pytest.mark.parametrize("empty_ends", [0, 3])
def test_different_days_of_a_fixed_camera_count_separately(cameras, empty_ends):
    for day in range(12):
        cameras.add(f"day_{day}", footage(day, 16, empty_ends=empty_ends))
    assert cameras.judged() == ("ship", 12)


def test_the_videos_of_a_dashcam_in_one_session_count_once(cameras):
    recording = [pixels for pixels, _ in footage(1, 45)]
    (cameras.sessions / "card").mkdir()
    for piece in range(3):
        (cameras.sessions / f"card/clip_{piece}.mp4").write_bytes(
            video(pictures=recording[15 * piece : 15 * piece + 15])
        )
    rows = [f"clip_{piece},{frame},cat,0,0,9,9" for piece in range(3) for frame in range(15)]
    (cameras.sessions / "card/labels.csv").write_text("\n".join(["name,frame,label,x,y,w,h", *rows]))
    (cameras.folder / "new").mkdir()
    (cameras.folder / "new/card.json").write_text("[]")
    assert cameras.judged()[1] == 1
    assert "2 repeated units" in cameras.results()["evidence"]["line"]


def test_unit_groups_sessions_by_an_attribute(rivals):
    rivals.add("d")
    for name, drive in zip("abcd", ["Monday", "monday", "tuesday", "tuesday"], strict=True):
        rivals.settle(name, f'drive = "{drive}"')
    rivals.gate(DROP, gate='unit = "drive"')
    assert (rivals.verdict(), rivals.results()["gate"]["rules"][0]["units"]) == ("inconclusive", 2)
    rivals.settle("d", 'drive = "friday"')
    assert rivals.verdict() == "ship"
    rivals.gate(DROP, gate='unit = "drvie"')
    verdict, reasons = rivals.judged()
    assert (verdict, "Did you mean `drive`?" in reasons) == ("inconclusive", True)


def test_unit_divides_an_endless_recording_but_no_copies(cameras):
    recording = list(footage(1, 45))
    for day in range(3):
        cameras.add(f"day_{day}", recording[15 * day : 15 * day + 15], settings=f"day = {day}")
    cameras.add("copy", recording[:15], scale=2, settings="day = 9")
    assert (cameras.judged()[1], cameras.judged('unit = "day"')[1]) == (1, 3)


def test_independent_frames_splits_photos_and_never_a_sequence(cameras):
    cameras.add("clip", footage(1, 30))
    assert cameras.judged("independent_frames = true") == ("inconclusive", 1)
    assert cameras.judged() == ("inconclusive", 1)
    assert "independent_frames" not in cameras.results()["gate"]["reasons"][0]
    photos = [next(footage(number, 1, camera=number)) for number in range(1, 21)]
    cameras.add("photos", photos)
    assert cameras.judged("independent_frames = true") == ("ship", 21)
    cameras.add("photos_again", photos[::-1], scale=2)
    assert cameras.judged("independent_frames = true") == ("ship", 21)


def mot_project(shared, folder, sequence, cuts=(), settings=""):
    """A MOTChallenge sequence with its public detections, whole or cut into videos at these frames."""
    project, source = Toy(folder), shared / "data/video" / sequence
    (folder / "public").mkdir()
    if not cuts:
        (project.sessions / sequence).symlink_to(source)
        shutil.copy(source / "det/det.txt", folder / f"public/{sequence}.txt")
    reader = cv2.VideoCapture(str(source / f"{sequence}.mp4"))
    for start, end in itertools.pairwise(cuts):
        (piece := project.sessions / f"from_{start}" / "gt").mkdir(parents=True)
        (piece.parent / "video.mp4").write_bytes(
            video(pictures=[reader.read()[1][..., ::-1] for _ in range(start, end)])
        )
        for name, target in (
            ("gt/gt.txt", piece / "gt.txt"),
            ("det/det.txt", folder / f"public/from_{start}.txt"),
        ):
            rows = (line.split(",", 1) for line in (source / name).read_text().splitlines())
            target.write_text(
                "".join(f"{int(n) - start},{rest}\n" for n, rest in rows if start < int(n) <= end)
            )
    model = '[models.public]\npredictions = "public"\nthreshold = 10\n'
    project.configure(models=f'{model}[gate]\ncandidate = "public"\n{settings}\nrules = [{FLOOR}]')
    return project


@pytest.mark.slow
@pytest.mark.parametrize("cuts", [(), np.linspace(0, 795, 11).astype(int).tolist()])
def test_pets09_is_one_unit_and_ships_as_recorded(shared, tmp_path, no_report, cuts):
    project = mot_project(shared, tmp_path, "PETS09-S2L1", cuts)
    gate = project.run_steps()["gate"]
    assert (gate["verdict"], gate["rules"][0]["units"], gate["rules"][0]["value"] > 0.8) == (
        "inconclusive",
        1,
        True,
    )
    project.config.write_text(project.config.read_text().replace("[gate]", '[gate]\nscope = "recorded"'))
    assert project.run_steps()["gate"]["verdict"] == "ship"


@pytest.mark.slow
def test_three_seconds_of_video_are_not_71_units(shared, tmp_path, no_report):
    gate = mot_project(shared, tmp_path, "TUD-Campus", settings="independent_frames = true").run_steps()[
        "gate"
    ]
    assert (gate["verdict"], gate["rules"][0]["units"]) == ("inconclusive", 1)
