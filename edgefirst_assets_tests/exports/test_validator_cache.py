import json
from types import SimpleNamespace

import numpy as np
import pytest

from edgefirst_assets import open_cache
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.exports.validator_cache import export_validator_cache, is_our_export
from edgefirst_assets.models.model_info import TensorInfo
from edgefirst_assets.models.resolving import resolve_model
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets_tests.cache.sessions import RECIPE, Frame, build
from edgefirst_assets_tests.cache.test_writer import stored

INPUT = TensorInfo(name="images", shape=(1, 3, 64, 64), dtype="float32")
SETTINGS = SimpleNamespace(channels="rgb", layout="nchw", normalize=None, input=INPUT, tiling=None)
LEFT, RIGHT = (8, 8, 16, 16), (40, 8, 16, 16)


def model(*tasks, classes=("dog", "Kitten"), **fields):
    usual = {"name": "m", "error": None, "imported": False, "label_offset": 0, "settings": SETTINGS}
    usual["config"] = SimpleNamespace(from_=None)
    return SimpleNamespace(**{**usual, **fields}, recipe=RECIPE, tasks=frozenset(tasks), classes=classes)


def export(out, caches, spec, validator=6, groups=lambda group: group != "train"):
    return export_validator_cache(
        out, caches, spec, validator=validator, groups=groups, aliases={"kitten": "cat"}
    )


@pytest.fixture
def caches(tmp_path):
    objects = [("cat", LEFT), (None, (0, 0, 4, 4)), ("bird", RIGHT)]
    build(tmp_path / "a.db", [Frame("x", 1, objects, masks=True), Frame("y", 2, group="train")])
    build(tmp_path / "b.db", [Frame("x", 3), *(Frame("z", 4, [("dog", LEFT)], frame=n) for n in (2, 10))])
    return [tmp_path / "b.db", tmp_path / "a.db"]


@pytest.mark.parametrize("validator", [4, 6])
def test_sessions_merge_in_order_under_the_models_ids(caches, tmp_path, validator):
    assert export(tmp_path / "out.db", caches, model("box"), validator) == 4
    keys = [key.decode() for key in stored(tmp_path / "out.db", b"names")]
    assert keys == ["0_a_x.jpg", "1_b_x.jpg", "2_b_z_2.jpg", "3_b_z_10.jpg"]
    exported = open_cache(tmp_path / "out.db")
    assert exported.classes == ("dog", "Kitten", "bird")
    assert [sample.labels.tolist() for sample in exported] == [[1, 2], [], [0], [0]]
    assert exported[0].transform == open_cache(caches)[0].transform


def test_numbers_beyond_the_models_classes_stay_classes_of_their_own(caches, tmp_path):
    numbered = Frame("x", 1, [("1", LEFT), ("2", RIGHT), ("10", RIGHT)])
    build(tmp_path / "0.db", [numbered], SessionClasses([], [], None, bare_numbers=True))
    export(tmp_path / "out.db", [tmp_path / "0.db", *caches], model("box"))
    exported = open_cache(tmp_path / "out.db")
    assert [exported.classes[label] for label in exported[0].labels] == ["Kitten", "2", "10"]


@pytest.mark.parametrize(("validator", "side"), [(4, 32), (6, 8)])
def test_instances_without_masks_are_left_out_of_a_mask_cache(caches, tmp_path, validator, side):
    export(tmp_path / "out.db", caches, model("box", "mask"), validator)
    shape = stored(tmp_path / "out.db", b"masks")[b"1_b_x.jpg/mask_shape"]
    assert np.frombuffer(shape, "<i4").tolist() == [0, side, side]
    exported = open_cache(tmp_path / "out.db")
    assert [len(sample.boxes) for sample in exported] == [2, 0, 0, 0]
    np.testing.assert_array_equal(exported[0].masks, open_cache(caches)[0].masks[[0, 2]])


@pytest.mark.parametrize(("size", "corner"), [((32, 29), (0, 2)), ((29, 32), (2, 0)), ((32, 27), (0, 2))])
def test_half_the_slack_is_rounded_to_even_as_the_validator_does(tmp_path, size, corner):
    build(tmp_path / "s.db", [Frame("x", 0, [("dog", (0, 0, 8, 4))], masks=True, size=size)])
    export(tmp_path / "out.db", [tmp_path / "s.db"], model("box", "mask"), 4)
    [sample], (left, top) = open_cache(tmp_path / "out.db"), corner
    assert (sample.transform.placed, sample.boxes.tolist()) == (
        (*corner, *size),
        [[left, top, left + 8, top + 4]],
    )
    np.testing.assert_array_equal(sample.masks[0], sample.image[..., 0] == 255)
    assert np.argwhere(sample.masks[0])[0].tolist() == [top, left]


def test_a_class_map_is_drawn_from_instances_on_background(caches, tmp_path):
    export(tmp_path / "out.db", caches, model("semantic", classes=("__background__", "cat", "dog")))
    sample = open_cache(tmp_path / "out.db")[0]
    expected = np.zeros((32, 32))
    expected[12:20, 4:12], expected[12:20, 20:28] = 1, 3
    np.testing.assert_array_equal(sample.semantic, expected)
    assert len(sample.boxes) == 0


@pytest.mark.parametrize(("validator", "version"), [(4, "4.2.1"), (6, "6.0.9")])
def test_records_equal_those_that_the_validator_writes(shared, tmp_path, validator, version):
    folder = shared / "data/edgefirst/validator"
    config = ModelConfig(path=folder / "det.onnx", labels=folder / "labels.txt")
    spec = resolve_model("det", config, Memo(tmp_path / "memo"))
    objects = [("cat", (16, 16, 32, 32)), ("dog", (80, 16, 32, 32))]
    build(tmp_path / "s.db", [Frame("s", 0, objects, size=(128, 64))], recipe=spec.recipe)
    export_validator_cache(
        tmp_path / "out.db", [tmp_path / "s.db"], spec, validator=validator, groups=lambda _: True, aliases={}
    )

    def both(database, suffix=b""):
        theirs = stored(folder / f"cache-{version}/det.db", database)[b"s_1.camera.jpeg" + suffix]
        return stored(tmp_path / "out.db", database)[b"0_s_s.jpg" + suffix], theirs

    same = [(b"box2d", b""), (b"labels", b""), (b"masks", b""), (b"masks", b"/mask_shape")]
    for record in [*same, (b"images", b"/shape"), (b"images", b"/im_shape"), (b"visual", b"/shape")]:
        ours, theirs = both(*record)
        assert ours == theirs
    ours, theirs = both(b"images", b"/shapes")
    assert json.loads(ours) == json.loads(theirs)
    ours, theirs = both(b"images")
    assert (len(ours), ours[:1024]) == (len(theirs), theirs[:1024])  # the first rows are fill


def test_only_an_earlier_export_is_replaced(caches, tmp_path):
    export(tmp_path / "out.db", caches, model("box"))
    assert export(tmp_path / "out.db", caches[:1], model("box")) == len(open_cache(tmp_path / "out.db")) == 3
    (tmp_path / "notes.db").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert list(map(is_our_export, (tmp_path / "out.db", tmp_path / "notes.db", caches[0]))) == [
        True,
        False,
        False,
    ]
    with pytest.raises(AssertionError):  # fails half-way
        export(tmp_path / "out.db", caches, model("box", settings=None))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "spec", "options", "message"),
    [
        ("out.lmdb", model("box"), {}, "End the name in .db"),
        ("out.db", model("class"), {}, "classifier"),
        ("out.db", model("box"), {"groups": lambda _: False}, "Check `groups`"),
        ("a.db/out.db", model("box"), {}, "cannot be written"),
    ],
)
def test_refusals(caches, tmp_path, name, spec, options, message):
    with pytest.raises(ConfigError, match=message):
        export(tmp_path / name, caches, spec, **options)
