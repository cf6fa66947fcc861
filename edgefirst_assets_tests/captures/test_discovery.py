import io
import os
import subprocess
import sys
import time
import unicodedata
import zipfile

import polars as pl
import pytest

from edgefirst_assets.captures.discovery.sessions import session_name
from edgefirst_assets.captures.files import hashes
from edgefirst_assets.captures.files.settings import read_attributes
from edgefirst_assets.captures.frames import inventory
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets_tests.captures.building import PHOTO, Project, boxes, photo, table_bytes, write

FILES = {"a.jpg": PHOTO, "b.jpg": PHOTO, "a.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "cat\ndog"}


def test_a_missing_folder_is_an_error_and_an_empty_one_has_no_sessions(project):
    with pytest.raises(ConfigError, match="`sessions`"):
        project.discover()
    write(project.sessions, {".hidden/a.jpg": PHOTO, "__MACOSX/a.jpg": PHOTO, "notes.txt": ""})
    assert project.discover() == {}


def test_names_are_safe_and_distinct():
    texts = ["a|b", "a%7Cb", "a%257Cb", "a...b", "a\nb", "../x", "x" * 255, "x" * 254, "\udce9", "a/b"]
    names = [session_name(text) for text in texts]
    assert len(set(names)) == len(texts)
    assert not any(mark in name for name in names for mark in ("|", "..", "/", "\n"))
    assert max(len(name.encode()) for name in names) <= 200
    assert session_name("north gate 50% 東.1") == "north gate 50% 東.1"


def test_two_spellings_of_one_name_clash(project):
    for form in ("NFC", "NFD"):
        project.add(FILES, unicodedata.normalize(form, "café"))
    with pytest.raises(ConfigError, match="both be the session"):
        project.discover()


def test_links_are_followed_and_a_broken_one_fails_alone(project, tmp_path):
    write(tmp_path / "elsewhere", FILES)
    write(tmp_path, {"c.jpg": PHOTO})
    (tmp_path / "elsewhere/c.jpg").symlink_to(tmp_path / "c.jpg")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "elsewhere")
    project.sessions.mkdir()
    (project.sessions / "s").symlink_to(tmp_path / "elsewhere")
    (project.sessions / "gone").symlink_to(tmp_path / "nowhere")
    assert project.read().annotations["name"].to_list() == ["a", "b", "c"]
    with pytest.raises(SessionError, match="gone"):
        project.listing("gone")


def test_nesting_has_a_limit(project):
    project.add({"d/" * 40 + "a.jpg": PHOTO})
    with pytest.raises(SessionError, match="32 folders"):
        project.listing()


@pytest.mark.parametrize(
    ("files", "settings", "changed"),
    [
        ({"a.txt": "1 0.5 0.5 0.2 0.2"}, {}, {"labels"}),
        ({"classes.txt": "cat\ncow"}, {}, {"labels"}),
        ({"b.jpg": photo(9)}, {}, {"frames"}),
        ({"session.toml": 'group = "val"'}, {}, {"reader settings"}),
        ({}, {"aliases": {"cat": "dog"}}, {"reader settings"}),
        ({}, {"max_excluded": 0.5}, {"reader settings"}),
        (FILES, {"groups": ["val"], "classes": ["cat"]}, set()),
        ({"session.toml": 'site = "north"', "done.txt": ""}, {"ready_marker": "done.txt"}, set()),
        ({".DS_Store": "x", "._a.jpg": "x", "Thumbs.db": "x", "__MACOSX/a.jpg": "x"}, {}, set()),
    ],
)
def test_what_changes_a_fingerprint(project, files, settings, changed):
    project.add(FILES)
    before = project.fingerprint()
    project.add(files)
    after = project.fingerprint(**settings)
    assert {key for key in before if before[key] != after[key]} == changed


def test_an_edit_that_keeps_size_and_mtime_is_noticed(project):
    label = project.add(FILES) / "a.txt"
    time.sleep(0.06)
    before, status = project.fingerprint(), label.stat()
    label.write_text("1 0.5 0.5 0.2 0.2")
    os.utime(label, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.fingerprint()["labels"] != before["labels"]


def test_a_fingerprint_holds_no_path(project, tmp_path):
    other = Project(tmp_path / "other")
    project.add(FILES)
    other.add(FILES)
    assert project.fingerprint() == other.fingerprint()


def test_a_label_fix_opens_no_image(project, settled, monkeypatch):
    project.read(FILES)
    hashed, hash_file = [], hashes.hash_file
    monkeypatch.setattr(hashes, "hash_file", lambda path: hashed.append(path) or hash_file(path))
    monkeypatch.setattr(inventory, "read_header", None)
    project.add({"a.txt": "1 0.5 0.5 0.2 0.2\n"})
    project.fingerprint()
    assert boxes(project.read()) == [("a", "dog", 80, 40, 40, 20)]
    assert hashed == [str(project.sessions / "s/a.txt")]


def test_hashing_resumes_after_a_deadline(project, settled, tmp_path):
    project.add({f"{index}.jpg": str(index) for index in range(150)})
    for done in (64, 128, 150):
        with pytest.raises(TimeoutError, match=f"{done} of 150"):
            project.fingerprint(deadline=0)
    assert project.fingerprint(deadline=0) == Project(tmp_path / "fresh", project.sessions).fingerprint()


def test_ready_marker(project):
    project.add(FILES)
    assert project.listing().ready
    assert not project.listing(ready_marker=".ready").ready
    project.add({".ready": ""})
    assert project.listing(ready_marker=".ready").ready


def test_attributes_are_text_without_the_reserved_keys(project):
    project.add({"session.toml": 'format = "coco"\nsite = "n"\nwet = true\nlux = 3\n[camera]\nmodel = "m"'})
    expected = {"site": "n", "wet": "true", "lux": "3", "camera.model": "m"}
    assert read_attributes(project.discover()["s"]) == expected
    project.add({"session.toml": "site = north"})
    with pytest.raises(SessionError, match="line 1"):
        read_attributes(project.discover()["s"])


def dataset_table(east_label="cat", **more):
    columns = {
        "name": ["east", "east", "west", "solo_7"],
        "frame": [1, 2, 1, None],
        "label": [east_label, None, "dog", "cat"],
        "box2d": [[0.5, 0.5, 0.2, 0.2], None, [0.5, 0.5, 0.2, 0.2], [0.5, 0.5, 0.2, 0.2]],
    }
    return table_bytes(pl.DataFrame(columns | more))


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("layout", ["nested", "flat", "zip"])
def test_a_dataset_is_split_by_sequence(project, layout):
    frames = {
        ("" if layout == "flat" else f"{name}/") + f"{name}_{number}.camera.jpeg": photo(int(number))
        for name, number in [("east", "001"), ("east", "2"), ("west", "1")]
    } | {"solo_7.jpg": photo(), "new/new_1.camera.jpeg": photo(), "east/east_2.depth.png": b""}
    inside = (
        {"dataset.zip": zipped(frames)} if layout == "zip" else {f"dataset/{k}": v for k, v in frames.items()}
    )
    write(project.sessions, inside | {"dataset.arrow": dataset_table()})
    captures = {name: project.read(name=name) for name in project.discover()}
    assert {
        name: each.annotations.select("name", "frame", "label").rows() for name, each in captures.items()
    } == {
        "east": [("east", 1, "cat"), ("east", 2, None)],
        "new": [("new", 1, None)],
        "standalone": [("solo_7", None, "cat")],
        "west": [("west", 1, "dog")],
    }
    assert [name for name, each in captures.items() if not each.labelled] == ["new"]
    assert not any(each.findings.height for each in captures.values())
    assert project.frames(captures["west"], "west")[0].rgb().shape == (100, 200, 3)

    before = {name: project.fingerprint(name) for name in captures}
    outline = [[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]], None, None, None]
    write(project.sessions, {"dataset.arrow": dataset_table("cow", polygon=outline)})
    assert [name for name in captures if project.fingerprint(name) != before[name]] == ["east"]


def test_a_damaged_dataset_table_is_one_clear_error(project):
    write(project.sessions, {"dataset.arrow": dataset_table()[:300], "dataset/a.jpg": PHOTO})
    with pytest.raises(ConfigError, match=r"dataset\.arrow"):
        project.discover()


def test_the_no_change_path_imports_nothing_heavy():
    script = (
        "import sys, edgefirst_assets.captures.discovery.sessions;"
        "import edgefirst_assets.captures.discovery.fingerprint;"
        "from edgefirst_assets.imaging.versions import decoder_version; decoder_version();"
        "print(sorted({'numpy', 'polars', 'pyarrow', 'cv2', 'PIL'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("line", "home"),
    [
        ("max_excluded = 0.5", "at the top"),
        ("window = [0, 0, 9, 9]", "under [models.NAME]"),
        ('baseline = "old"', "under [gate]"),
        ("max_drop = 0.1", "in a rule"),
    ],
)
def test_a_key_of_the_config_in_a_session_says_where_it_belongs(project, line, home):
    assert f"It belongs {home} of the config file" in project.read({"session.toml": line}).failure
