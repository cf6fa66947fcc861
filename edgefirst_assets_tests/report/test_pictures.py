from dataclasses import replace

import numpy as np
import pytest

from edgefirst_assets.imaging.geometry import Rect
from edgefirst_assets.report.drawing.pictures import as_picture
from edgefirst_assets.report.lineup import line_up
from edgefirst_assets.report.palette import FALSE_POSITIVE, IGNORED, MISSED, RIGHT
from edgefirst_assets.report.sections.frame_details import Focus, frame_details
from edgefirst_assets_tests.report import scenes
from edgefirst_assets_tests.report.scenes import LEFT, SKY, Scene, class_map, pixels, regression, thing


def look_at(contents):
    return frame_details(contents, line_up(contents.validation), Focus(contents.validation))


def worst_of(scene, folder):
    return look_at(scene.contents(folder)).worst[0][1][0]


def test_boxes_and_masks_are_drawn_where_the_objects_are(blocked):
    [(model, figures)] = look_at(blocked).worst
    picture = figures[0].panels[0].picture
    assert (model.name, figures[0].title, picture.width) == ("new", "1 missed, 1 false positive", 540)
    assert {mark.colour: mark.box for mark in picture.marks} == {
        RIGHT: Rect(40, 180, 120, 120),
        MISSED: Rect(360, 180, 120, 120),
        FALSE_POSITIVE: Rect(220, 20, 80, 60),
    }
    image = pixels(picture.uri)
    assert (image[240, 100].argmax(), image[240, 420].argmax()) == (2, 0)
    assert abs(image[340, 270] - 60).max() < 4


def test_a_lost_object_shows_the_baseline_beside_the_candidate(blocked):
    figures = look_at(blocked).lost
    before, after = (panel.picture.marks for panel in figures[0].panels)
    assert [(mark.colour, mark.text) for mark in (*before, *after)] == [(RIGHT, "bus 0.80"), (MISSED, "bus")]
    assert before[0].box == after[0].box
    assert "only 0.300" in figures[0].detail
    assert [figure.place for figure in figures[:3]] == ["a / clip #7", "b / clip #7", "c / clip #7"]


@pytest.mark.parametrize(
    ("truths", "found", "settings", "expected"),
    [
        ([thing("car", LEFT)], [thing("auto", LEFT, 0.9)], {"aliases": {"auto": "car"}}, [RIGHT]),
        ([thing("0", LEFT)], [thing("bus", LEFT, 0.9)], {"bare_numbers": True, "label_offset": 1}, [RIGHT]),
        ([thing("car", LEFT)], [], {"window": (100, 0, 170, 180)}, []),
        ([thing("car", LEFT, iscrowd=True)], [thing("car", LEFT, 0.9)], {}, [IGNORED]),
        ([], [thing("not scored", LEFT, 0.9), thing("car", LEFT, 0.4)], {}, []),
        (
            [thing("car", LEFT)],
            [thing("car", LEFT, 0.9), thing("car", LEFT, 0.8)],
            {},
            [RIGHT, FALSE_POSITIVE],
        ),
    ],
    ids=["alias", "bare numbers", "window", "crowd", "unscored or faint", "duplicate"],
)
def test_pictures_agree_with_the_scoring(tmp_path, truths, found, settings, expected):
    scene = Scene([*truths, thing("0" if "label_offset" in settings else "car", SKY)], {"only": found})
    figure = worst_of(replace(scene, sessions=("a",), settings=settings), tmp_path)
    assert [mark.colour for mark in figure.panels[0].picture.marks] == [*expected, MISSED]
    assert figure.title.startswith(f"1 missed, {expected.count(FALSE_POSITIVE)} false")


def test_a_semantic_model_shows_labels_beside_prediction(tmp_path):
    scene = Scene(
        [class_map(1)], {"only": [class_map(2)]}, ("background", "road", "sky"), ("semantic",), ("a",)
    )
    figure = worst_of(scene, tmp_path)
    labels, prediction = figure.panels
    assert figure.title.startswith("50%")
    assert (list(labels.legend), list(prediction.legend)) == (["road"], ["sky"])
    assert labels.legend["road"] != prediction.legend["sky"]
    image = pixels(labels.picture.uri)
    assert abs(image[100, 100] - 60).max() < 4 < abs(image[100, 400] - 60).max()


def test_a_classifier_shows_its_guesses(tmp_path):
    guesses = [
        {"kind": "class", "label": name, "score": score} for name, score in (("bus", 0.7), ("car", 0.2))
    ]
    scene = Scene([{"kind": "class", "label": "car"}], {"only": guesses}, tasks=("class",), sessions=("a",))
    figure = worst_of(scene, tmp_path)
    assert (figure.title, figure.detail) == ("Labelled car", "Guessed bus 0.70, car 0.20.")


def test_frames_that_are_gone_or_changed_are_left_out(tmp_path):
    contents = regression().contents(tmp_path)
    (tmp_path / "0" / "f.png").unlink()
    (tmp_path / "1" / "f.png").write_bytes(b"another image")
    look = look_at(contents)
    assert {figure.place[0] for figure in (*look.lost, *look.worst[0][1])} == {"c"}
    assert look.unloaded == 8


def test_kinds_of_error_are_counted_on_the_sample(tmp_path):
    scene = Scene([thing("car", LEFT), thing("bus", scenes.RIGHT)], {"only": [thing("car", SKY, 0.9)]})
    [(_, sample)] = look_at(scene.contents(tmp_path)).errors
    assert (sample.frames, sample.sessions) == (6, 3)
    assert {kind.name: kind.count for kind in sample.kinds if kind.count} == {"background": 6, "missed": 12}


def test_noise_cannot_swell_a_picture():
    assert len(as_picture(np.random.default_rng(0).integers(0, 256, (540, 540, 3), np.uint8)).uri) < 54_000
