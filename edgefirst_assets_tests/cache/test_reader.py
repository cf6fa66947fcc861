import gc
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgefirst_assets
from edgefirst_assets import NO_CLASS, TensorSettings, open_cache
from edgefirst_assets.cache import reader
from edgefirst_assets.errors import ConfigError, NewerFormatError, StoreError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.storage import lmdb_reading
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets_tests.cache import sessions
from edgefirst_assets_tests.cache.sessions import Frame, build, named

BOX = (8, 4, 16, 8)


@pytest.fixture
def folder(tmp_path):
    north = [
        Frame("cam", 1, [("Car", BOX), (None, (0, 0, 4, 4)), ("bus", (32, 0, 8, 8))], frame=2, masks=True),
        Frame("cam", 2, frame=10, group="train"),
        Frame("still", 3, [("bus", BOX)], group="val"),
    ]
    build(tmp_path / "north.db", north, named("Car", "bus"))
    build(tmp_path / "süd tor.db", [Frame("still", 4, [("car", BOX)], label="van")], named("van", "car"))
    (tmp_path / "._north.db").write_text("left by macOS")
    return tmp_path


def shades(cache):
    return [int(sample.image[20, 30, 0]) for sample in cache]


def test_a_sample_has_its_image_and_truth(folder):
    sample = open_cache(folder)[0]
    assert (sample.session, sample.name, sample.original_size) == ("north", "cam_2", (64, 32))
    assert sample.boxes.tolist() == [[4, 10, 12, 14], [0, 8, 2, 10], [16, 8, 20, 12]]
    assert sample.labels.tolist() == [1, NO_CLASS, 0]
    assert sample["ignore"].tolist() == [False, True, False]
    np.testing.assert_array_equal(sample.masks.any(axis=0), sample.image[..., 0] == 255)
    assert sample.transform.boxes_to_source(sample.boxes)[0].tolist() == [8, 4, 24, 12]
    assert sample.semantic is None
    tensor = sample.tensor(TensorSettings(normalize="unsigned"))
    np.testing.assert_allclose(tensor, sample.image.transpose(2, 0, 1)[None] / 255, atol=1e-7)


def test_background_frames_and_boxes_without_masks(folder):
    cache = open_cache(folder)
    assert (cache[1].boxes.shape, cache[1].labels.shape, cache[1].masks.shape) == ((0, 4), (0,), (0, 32, 32))
    assert cache[2].masks is None


def test_order_and_lookup(folder):
    cache = open_cache(str(folder))
    assert cache.names == ("north/cam_2", "north/cam_10", "north/still", "süd tor/still")
    assert shades(cache) == [1, 2, 3, 4]
    assert shades(cache[key] for key in (-1, np.int64(1), "cam_10", "north/still")) == [4, 2, 2, 3]
    assert "cam_2" in cache
    with pytest.raises(KeyError, match="north/still or süd tor/still"):
        cache["still"]
    with pytest.raises(IndexError):
        cache[4]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"sessions": "süd tor"}, [4]),
        ({"sessions": ["su\u0308d tor", "north"]}, [1, 2, 3, 4]),
        ({"groups": "val"}, [3]),
        ({"groups": lambda group: group != "train", "sessions": ["north"]}, [1, 3]),
        ({"groups": lambda group: group == "test"}, []),
    ],
)
def test_filters_leave_class_ids_alone(folder, filters, expected):
    cache = open_cache(folder, **filters)
    assert (shades(cache), cache.classes) == (expected, ("bus", "Car", "van"))


def test_classes_are_joined_by_name(folder):
    south = open_cache(folder)[-1]
    assert (south.labels.tolist(), south.frame_labels.tolist()) == ([1], [2])
    fixed = open_cache(folder, classes=["person", "CAR"])
    assert (fixed[0].labels.tolist(), fixed[0].ignore.tolist()) == (
        [1, NO_CLASS, NO_CLASS],
        [False, True, True],
    )
    assert fixed.unlisted_classes == ("bus", "van")


def test_bare_numbers_are_ids_or_index_the_given_classes(tmp_path):
    frames = [Frame("a", objects=[("10", BOX), ("2", BOX)], class_map=np.array([[12, 255]]))]
    build(tmp_path / "s.db", frames, SessionClasses([], [], 255, bare_numbers=True))
    [sample] = open_cache(tmp_path)
    assert (sample.labels.tolist(), np.unique(sample.semantic).tolist()) == ([10, 2], [NO_CLASS, 12])
    assert open_cache(tmp_path, classes=list("abcd"), label_offset=1)[0].labels.tolist() == [NO_CLASS, 3]


def test_a_semantic_map_has_the_datasets_ids_and_no_class_on_void_and_fill(tmp_path):
    classes = named(semantic=["sky", "road", "sky"], ignore_index=255)
    build(tmp_path / "s.db", [Frame("a", class_map=np.array([[0, 1, 2, 255]]))], classes, recipe=Recipe(4, 4))
    cache, blank = open_cache(tmp_path), [NO_CLASS] * 4
    assert cache.classes == ("road", "sky")
    assert cache[0].semantic.tolist() == [blank, [1, 0, 1, NO_CLASS], [1, 0, 1, NO_CLASS], blank]


def test_an_image_is_the_files_memory_and_keeps_it_mapped(folder):
    first, second = open_cache(folder), open_cache(folder / "north.db")
    assert np.shares_memory(first[0].image, second[0].image)
    identity, corner = lmdb_reading.identity_of(folder / "north.db"), first[0].image[20:, 30:]
    del first, second
    gc.collect()
    assert corner[0, 0, 0] == 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        corner.flags.writeable = True
    del corner
    assert identity not in lmdb_reading._environments


def test_a_pickled_sample_needs_no_file(folder):
    pickled = pickle.dumps(open_cache(folder)[0])
    (folder / "north.db").unlink()
    assert pickle.loads(pickled).masks.sum(axis=(1, 2)).tolist() == [32, 4, 16]


def report_shades(cache, path, results):
    results.put(shades(cache) + shades(open_cache(path)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_read_it_and_open_it_again(folder, method):
    cache, context = open_cache(folder), multiprocessing.get_context(method)
    results = context.Queue()
    process = context.Process(target=report_shades, args=(cache, folder, results))
    process.start()
    assert results.get(timeout=120) == shades(cache) * 2
    process.join()
    assert process.exitcode == 0


def test_a_replaced_file_leaves_open_caches_whole_and_copies_find_frames_by_name(tmp_path):
    build(tmp_path / "s.db", [Frame("b", 1), Frame("c", 2)])
    cache = open_cache(tmp_path)
    build(tmp_path / "s.db", [Frame("a", 3), Frame("b", 4)])
    copy = pickle.loads(pickle.dumps(cache))
    assert (shades(cache), shades(open_cache(tmp_path)), shades([copy[0]])) == ([1, 2], [3, 4], [4])
    with pytest.raises(StoreError, match="rebuilt without the frame c"):
        copy[1]


def test_opening_while_the_file_is_replaced_gives_one_whole_version(tmp_path):
    versions = [[Frame("a", 1)], [Frame("a", 2), Frame("b", 3)]]
    build(tmp_path / "s.db", versions[0])
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [build(tmp_path / "s.db", frames) for frames in versions * 15])
        while not writing.done():
            seen.add(tuple(shades(open_cache(tmp_path))))
    writing.result()
    assert seen == {(1,), (2, 3)}


def test_many_sessions_hold_few_files_open(folder, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_HELD_FILES", 1)
    cache = open_cache(folder)
    assert shades(cache) == [1, 2, 3, 4]
    assert lmdb_reading.identity_of(folder / "süd tor.db") not in lmdb_reading._environments


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:], "damaged"),
        (lambda whole: whole[:-1], "damaged"),
        (lambda whole: whole[:12288], "cannot be opened"),
        (lambda whole: b"", "cannot be opened"),
        (lambda whole: b"text" * 5000, "cannot be opened"),
    ],
)
def test_a_damaged_file_is_named(folder, damage, message):
    (folder / "north.db").write_bytes(damage((folder / "north.db").read_bytes()))
    with pytest.raises(StoreError, match=rf"north\.db.* {message}"):
        open_cache(folder)


def test_wrong_calls_get_a_remedy(folder, monkeypatch):
    with pytest.raises(ConfigError, match="Did you mean `north`"):
        open_cache(folder, sessions="nort")
    with pytest.raises(StoreError, match="edgefirst-assets run"):
        open_cache(folder / "missing.db")
    (folder / "empty").mkdir()
    with pytest.raises(StoreError, match="recipe's folder"):
        open_cache(folder / "empty")
    monkeypatch.setattr(sessions, "STAMP", Stamp({}, format=99))
    build(folder / "later.db", [Frame("a")])
    with pytest.raises(NewerFormatError):
        open_cache(folder)


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import edgefirst_assets.cache.seal", "numpy lmdb dagster torch onnxruntime"),
        (
            "from edgefirst_assets import Chain, CropResize, Normalize, collate, open_cache",
            "dagster torch onnxruntime ai_edge_litert polars",
        ),
    ],
)
def test_imports_stay_light(statement, absent):
    code = f"{statement}; import sys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert set(modules.split()).isdisjoint(absent.split())
    assert "open_cache" in dir(edgefirst_assets)


def test_unlisted_classes_can_follow_the_listed_ones(folder):
    cache = open_cache(folder, classes=["van"], add_unlisted=True)
    assert (cache.classes, cache.unlisted_classes) == (("van", "bus", "Car"), ("bus", "Car"))
    assert cache[0].labels.tolist() == [2, NO_CLASS, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "valid"}, r"groups: valid. The frames' groups are: \(none\), train, val"),
        ({"classes": "classes.txt"}, "Pass a list of names"),
    ],
)
def test_a_slip_does_not_give_a_dataset_without_frames_or_labels(folder, options, message):
    with pytest.raises(ConfigError, match=message):
        open_cache(folder, **options)


def test_one_of_several_groups_may_be_absent(folder):
    assert open_cache(folder, groups=["val", "test"]).names == ("north/still",)
