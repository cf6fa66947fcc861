import shutil

import pytest

from edgefirst_assets.metrics.pooling import slices
from edgefirst_assets_tests.toy import MODEL, numbers


@pytest.fixture
def sites(toy, no_report):
    for session, site in {"a": "north", "b": "north", "c": "south", "d": "west"}.items():
        scenes = toy.add_session(session)
        toy.write_labels(session, scenes | {"f000": {0: "cat", 9: "dog"}})  # a miss and a false alarm
        (toy.sessions / session / "session.toml").write_text(f'site = "{site}"')
    toy.run_steps()
    return toy


def fix_labels(toy):
    toy.write_labels("a", {"f000": {0: "cat", 8: "dog"}, "f001": {1: "cat", 9: "dog"}})


def test_only_the_slices_that_hold_a_changed_session_are_computed(sites, monkeypatch):
    computed, cut = [], slices._frame_parts

    def recording(pool, column, values):
        computed.extend(values)
        return cut(pool, column, values)

    monkeypatch.setattr(slices, "_frame_parts", recording)
    fix_labels(sites)
    sites.run_steps()
    assert computed == ["a", "north"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        fix_labels,
        lambda toy: toy.configure('classes = ["cat"]'),
        lambda toy: toy.configure(models=f"{MODEL}threshold = 0.95"),
        lambda toy: (toy.sessions / "b/session.toml").write_text('site = "south"'),
        lambda toy: shutil.rmtree(toy.sessions / "b"),
    ],
)
def test_slices_after_a_change_equal_those_of_an_empty_store(sites, change):
    before = numbers(sites.results())["models"]["toy"]["slices"]
    change(sites)
    after = numbers(sites.run_steps())
    assert after["models"]["toy"]["slices"]["site=north"] != before["site=north"]
    shutil.rmtree(sites.store)
    assert numbers(sites.run_steps()) == after
