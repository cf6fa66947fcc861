import errno
import gc
import json
import resource
import signal

import lmdb
import numpy as np
import pytest

from edgefirst_assets.cache import lmdb_writing
from edgefirst_assets.cache import writer as truths
from edgefirst_assets.cache.reader import cached_pixels
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets_tests.cache.sessions import RECIPE, Frame, build


def stored(path, database):
    with lmdb.open(str(path), subdir=False, readonly=True, lock=False, max_dbs=8) as environment:
        handle = environment.open_db(database, create=False)
        with environment.begin(db=handle) as transaction:
            return dict(transaction.cursor())


def test_stock_lmdb_reads_the_transformed_truth(tmp_path, monkeypatch):
    monkeypatch.setattr(truths, "_FRAMES_PER_SLICE", 2)
    frames = [
        Frame("a", 1, [("car", (8, 4, 16, 8)), (None, (0, 0, 4, 4))]),
        Frame("b", 2),
        Frame("c", 3, [("bus", (0, 0, 8, 8))], label="day", size=(16, 32)),
    ]
    assert build(tmp_path / "s.db", frames) == (3, 0)
    a, b, c = map(json.loads, stored(tmp_path / "s.db", b"truths").values())
    assert a["objects"] == [
        {"box": [4, 10, 12, 14], "label": "car", "ignore": False, "rle": None},
        {"box": [0, 8, 2, 10], "label": None, "ignore": True, "rle": None},
    ]
    assert (b["file"], b["objects"], b["frame_labels"]) == ("b.png", [], [])
    assert (c["objects"][0]["box"], c["frame_labels"]) == ([8, 0, 16, 8], ["day"])
    assert [path.name for path in tmp_path.iterdir()] == ["s.db"]


def test_only_new_pixels_are_rendered_and_each_is_stored_once(tmp_path):
    path, rendered = tmp_path / "s.db", []
    build(path, [Frame("a", 1), Frame("gone", 2)])
    frames = [Frame("new", 3), Frame("renamed", 1), Frame("twin", 3)]
    assert build(path, frames, reuse=path, rendered=rendered) == (1, 2)
    assert rendered == ["new.png"]
    assert sorted(pixels[16 * 32 * 3] for pixels in stored(path, b"pixels").values()) == [1, 3]


def test_cached_pixels_outlive_their_iterator_and_their_file(tmp_path):
    frame = Frame("a", 7, [("car", (8, 4, 16, 8))])
    build(tmp_path / "s.db", [frame])
    [(image, transform)] = cached_pixels(tmp_path / "s.db", [f"{frame.content}-1"])
    (tmp_path / "s.db").unlink()
    gc.collect()
    assert transform == plan_transform(RECIPE, frame.size)
    np.testing.assert_array_equal(image, transform.image_to_input(frame.image, RECIPE))
    assert not image.flags.writeable


def test_the_map_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(lmdb_writing, "_FIRST_MAP_BYTES", 1 << 17)
    monkeypatch.setattr(lmdb_writing, "_TRANSACTION_BYTES", 1 << 18)
    build(tmp_path / "s.db", [Frame(f"{n:02}", n) for n in range(30)], recipe=Recipe(256, 256, "resize"))
    assert set(stored(tmp_path / "s.db", b"pixels").values()) == {
        bytes([n]) * (256 * 256 * 3) for n in range(30)
    }


def test_a_write_that_the_system_refuses_gives_the_true_cause(tmp_path):
    build(tmp_path / "s.db", [Frame("a")])
    before = (tmp_path / "s.db").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as raised:
            build(tmp_path / "s.db", [Frame("a")], recipe=Recipe(1024, 1024))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert raised.value.errno == errno.EFBIG
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_window_outside_a_frame_is_refused_before_decoding(tmp_path):
    rendered = []
    frames = [Frame("a"), Frame("small", size=(16, 16))]
    with pytest.raises(SessionError, match=r"small\.png: the window"):
        build(tmp_path / "s.db", frames, recipe=Recipe(window=(0, 0, 32, 32)), rendered=rendered)
    assert rendered == []


def test_a_letterboxed_frame_takes_under_a_fifth_of_the_validators_bytes(tmp_path):
    build(tmp_path / "s.db", [Frame(f"{n:02}", n) for n in range(20)], recipe=Recipe(416, 416))
    assert (tmp_path / "s.db").stat().st_size / 20 < 2.78e6 / 5
