import json
import shutil

import pytest

from edgefirst_assets_tests.gate.rivals import DROP, scenes_of


def link_to_nowhere(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    path.symlink_to(path.with_name("unmounted"))


LOSSES = {
    "deleted": lambda path: path.unlink(),
    "renamed": lambda path: path.rename(path.with_suffix(".jsonl")),
    "backed up": lambda path: path.rename(path.with_suffix(".json.bak")),
    "an error": lambda path: path.write_text('{"error": "forbidden"}'),
    "an empty list": lambda path: path.write_text("[]"),
    "a dangling link": link_to_nowhere,
}


@pytest.fixture
def held_back(rivals):
    rivals.add("hard", misses=["dog"])
    assert rivals.verdict() == "inconclusive"
    return rivals


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_lost_labels_hold_the_verdict_until_they_return(held_back, loss):
    labels = held_back.labels("hard")
    content = labels.read_bytes()
    LOSSES[loss](labels)
    for _ in range(2):
        verdict, reasons = held_back.judged()
        assert (verdict, "hard" in reasons) == ("inconclusive", True)
        held_back.write_frame("hard", "late", {})  # so that it is read again
        shutil.rmtree(held_back.store / "memo")
    for path in [*labels.parent.glob("labels.*"), labels.with_name("late.png")]:
        path.unlink()
    labels.write_bytes(content)
    held_back.run_steps()
    assert held_back.results()["evidence"]["unexplained"] == []


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_the_setting_that_the_reason_names_accepts_the_loss(held_back, loss):
    LOSSES[loss](held_back.labels("hard"))
    # A link to nowhere fails its session, as any file that cannot be opened does.
    assert ("cannot be read" if loss == "a dangling link" else 'format = "images"') in held_back.judged()[1]
    held_back.settle("hard", 'format = "images"')
    # The labels are no longer missed, but the candidate's loss shows without them too.
    assert "In 1 unlabelled session (hard), `new` lacks 33%" in held_back.judged()[1]
    assert (held_back.results()["evidence"]["unexplained"], held_back.explained()) == (
        [],
        {"unlabelled_sessions": 1},
    )


@pytest.mark.slow
@pytest.mark.parametrize("loss", sorted(LOSSES.keys() - {"deleted"}))
def test_labels_that_cannot_be_read_need_no_earlier_run(rivals, loss):
    rivals.add("hard", misses=["dog"])
    LOSSES[loss](rivals.labels("hard"))
    verdict, reasons = rivals.judged()
    assert (verdict, "labels.json" in reasons) == ("inconclusive", True)


def test_a_labels_folder_that_links_to_nowhere(rivals):
    rivals.add("hard", format="darknet")
    link_to_nowhere(rivals.sessions / "hard/labels")
    assert rivals.verdict() == "inconclusive"


def test_a_session_whose_settings_name_a_format_is_meant_to_have_labels(rivals):
    rivals.add("hard", settings='format = "coco"')
    rivals.labels("hard").unlink()
    assert "none of the labels that its settings specify" in rivals.judged()[1]


def test_folder_names_do_not_stand_in_for_lost_labels(rivals):
    rivals.add("hard", misses=["dog"])
    for index, path in enumerate(sorted((rivals.sessions / "hard").glob("*.png"))):
        folder = path.parent / ("north", "south")[index % 2]
        folder.mkdir(exist_ok=True)
        path.rename(folder / path.name)
    rivals.run_steps()
    rivals.labels("hard").unlink()
    assert "has lost its labels" in rivals.judged()[1]


@pytest.mark.slow
def test_without_a_gate_unread_labels_are_a_warning_in_the_output(rivals):
    rivals.gate()
    LOSSES["renamed"](rivals.labels("a"))
    finished = rivals.cli("run")
    assert (finished.returncode, "Warning: Session a may have labels in labels.jsonl" in finished.stdout) == (
        0,
        True,
    )


@pytest.mark.slow
def test_the_command_exits_3_for_lost_labels(held_back):
    held_back.labels("hard").unlink()
    finished = held_back.cli("run")
    assert (finished.returncode, "Session hard has lost its labels" in finished.stdout) == (3, True)


@pytest.mark.parametrize(
    "files",
    [
        {},
        {
            "README.txt": "Dock 4",
            "classes.txt": "cat\ndog",
            "gps.csv": "time,lat\n1,2",
            "camera.yaml": "fx: 3",
        },
        {"convert_coco_labels.py": "", "imu.jsonl": "{}", "f0.radar.pcd": "", "metadata.yaml": "topics: 2"},
    ],
)
def test_a_new_session_without_labels_ships(rivals, files):
    rivals.write_frame("fresh", "f0", {})
    for name, text in files.items():
        (rivals.sessions / "fresh" / name).write_text(text)
    assert (rivals.verdict(), rivals.explained()) == ("ship", {"unlabelled_sessions": 1})
    rivals.gate(DROP, gate="require_labels = true")
    verdict, reasons = rivals.judged()
    assert (verdict, "`require_labels`" in reasons) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("objects.marks", '{"version": 1, "marks": {"f0.png": [{"x": 1}]}}'),
        ("f0.json", '{"things": [[1, 2, 3, 4]]}'),
        ("metadata.jsonl", '{"file_name": "f0.png"}'),
        ("camera_1.json", "{}"),
        ("truth.pkl", "?"),
        ("gt.mat", "?"),
        ("no_suffix", "?"),
        ("train.txt", "f0.png 1,2,3,4,0"),
    ],
)
def test_any_file_that_is_not_known_to_be_harmless_may_be_labels(rivals, name, content):
    rivals.write_frame("fresh", "f0", {})
    (rivals.sessions / "fresh" / name).write_text(content)
    verdict, reasons = rivals.judged()
    assert (verdict, name in reasons, "`ignore_files`" in reasons) == ("inconclusive", True, True)
    rivals.settle("fresh", f'ignore_files = "{name}"')
    assert rivals.verdict() == "ship"


def test_a_loose_file_may_be_the_labels_of_an_unlabelled_session(rivals):
    (rivals.sessions / "fresh.pkl").write_text("?")
    assert rivals.verdict() == "ship"
    rivals.write_frame("fresh", "f0", {})
    verdict, reasons = rivals.judged()
    assert (verdict, "fresh.pkl" in reasons) == ("inconclusive", True)


def cut_csv(folder):
    lines = (folder / "labels.csv").read_text().splitlines()
    (folder / "labels.csv").write_text("\n".join(lines[:-6]))


def empty_coco(folder):
    document = json.loads((folder / "labels.json").read_text())
    (folder / "labels.json").write_text(json.dumps(document | {"annotations": []}))


@pytest.mark.parametrize(
    ("format", "damage", "setting"),
    [
        ("voc", lambda folder: (folder / "f3.xml").unlink(), "skip"),
        ("csv", cut_csv, "background"),
        ("coco", empty_coco, "background"),
        ("darknet", lambda folder: [path.write_text("") for path in folder.glob("labels/*")], "background"),
        ("darknet", lambda folder: [path.unlink() for path in folder.glob("labels/f?.txt")], "background"),
    ],
)
def test_a_part_of_the_labels_is_lost(rivals, format, damage, setting):
    rivals.add("d", format=format)
    assert rivals.verdict() == "ship"
    damage(rivals.sessions / "d")
    verdict, reasons = rivals.judged()
    remedy = f'unlabelled_images = "{setting}"'
    assert (verdict, remedy in reasons) == ("inconclusive", True)
    rivals.settle("d", remedy)
    assert rivals.verdict() == "ship"


def test_frames_that_go_with_their_labels_and_new_frames_are_no_loss(rivals):
    rivals.write_frame("a", "unlabelled", {})
    rivals.run_steps()
    kept = scenes_of(4)
    for name in scenes_of(12).keys() - kept.keys():
        (rivals.sessions / "a" / f"{name}.png").unlink()
    rivals.write_labels("a", kept)
    for model in ("new", "old"):
        rivals.write_results(model, "a", kept)
    assert rivals.verdict() == "ship"
    rivals.write_frame("a", "later", {})
    assert (rivals.verdict(), rivals.explained()) == ("ship", {"unlabelled_frames": 2})


def test_class_folders_beside_a_list_of_synsets_are_sound(rivals):
    rivals.gate()
    for name in ("cat", "dog"):
        rivals.write_frame("pets", name, {})
        (rivals.sessions / "pets" / name).mkdir()
        (rivals.sessions / f"pets/{name}.png").rename(rivals.sessions / f"pets/{name}/{name}_1.png")
    (rivals.sessions / "pets/wnids.txt").write_text("n01\nn02")
    assert rivals.run_steps()["evidence"]["unexplained"] == []
