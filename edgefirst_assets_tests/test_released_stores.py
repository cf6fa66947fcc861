"""Projects with stores as released versions wrote them. They are never regenerated, and must keep opening."""

import shutil
from pathlib import Path

import pytest

from edgefirst_assets import history, open_cache, open_results
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets_tests.toy import numbers


def unpacked(name, toy):
    shutil.unpack_archive(Path(__file__).parent / "stores" / f"{name}.tar.gz", toy.folder)
    return toy


@pytest.fixture
def released(toy):
    return unpacked("format-1", toy)


@pytest.fixture
def with_history(toy):
    """`twin` shipped on all sessions. Then `blind`, which sees no dogs, was blocked on a frozen set."""
    return unpacked("format-1-history", toy)


def test_every_output_opens_whole(released):
    store = released.project().store
    outputs = [*store.root.rglob("*.arrow"), *store.root.rglob("*.db")]
    assert len(outputs) == 12
    assert all(StoredFile(store, path).stamp() is not None for path in outputs)
    assert read_table(store.root / "annotations/a.arrow")["label"].to_list() == ["cat", "dog", "cat", "dog"]
    cache = open_cache(store.root / "lmdb_cache/letterbox_64x64")
    assert (len(cache), cache[0].boxes.tolist()) == (4, [[0, 0, 16, 16], [0, 32, 16, 48]])
    assert cache[0].image[8, 8].tolist() == [230, 0, 0]


def test_a_run_on_it_gives_the_stored_metrics(released, no_report):
    stored = numbers(released.results())
    (released.store / "validation_metrics/metrics.arrow").unlink()
    now = numbers(released.run_steps())
    assert now["sessions"] == stored["sessions"]
    assert stored["models"]["toy"]["metrics"].items() <= now["models"]["toy"]["metrics"].items()


def test_a_history_opens_whole(with_history):
    store, runs = with_history.project().store, history(with_history.folder)
    outputs = [*store.root.rglob("*.arrow"), *store.root.rglob("*.db")]
    assert [StoredFile(store, path).stamp() is not None for path in outputs] == [True] * 44
    assert runs.select("id", "verdict", "candidate", "set").rows() == [
        ("79c6fe7b601a", "ship", "twin", None),
        ("1c85afea0237", "block", "blind", "release-1"),
    ]
    first, last = (open_results(with_history.folder, run=run) for run in runs["id"])
    assert first.objects()["outcome"].to_list() == ["found"] * 36
    assert last.changes().select("label", "change").rows() == [("dog", "lost")] * 18
    assert first.profiles()["session"].to_list() == ["a", "b", "c", "d"]
    assert all("<html" in each.report.read_text() for each in (first, last))


def test_a_frozen_set_still_knows_its_sessions(with_history, no_report):
    stored, kept = numbers(with_history.results()), history(with_history.folder)["id"].to_list()
    (with_history.store / "validation_metrics/metrics.arrow").unlink()
    now = numbers(with_history.run_steps())
    assert (now["complete"], now["gate"]["verdict"], now["sessions"]) == (True, "block", stored["sessions"])
    assert stored["models"]["blind"]["metrics"].items() <= now["models"]["blind"]["metrics"].items()
    assert history(with_history.folder)["id"].to_list()[:2] == kept
    with_history.write_frame("b", "f000", {3: "cat"})
    assert with_history.run_steps()["gate"]["verdict"] == "inconclusive"


def test_a_history_that_left_out_an_undone_edit_opens_whole_and_goes_on(toy, no_report):
    """`twin` shipped, was blocked, and shipped again. That release kept no entry for the last."""
    released, kept = unpacked("format-1-undone-edit", toy), ["3ef768914021", "6554a678fe21"]
    store = released.project().store
    outputs = [*store.root.rglob("*.arrow"), *store.root.rglob("*.db")]
    assert [StoredFile(store, path).stamp() is not None for path in outputs] == [True] * 35
    assert open_results(released.folder).verdict == "ship"
    assert [open_results(released.folder, run=run).objects("toy").height for run in kept] == [36, 36]
    # Its sessions show the same scenes, which now count once.
    released.config.write_text(released.config.read_text().replace("[gate]", '[gate]\nscope = "recorded"'))
    released.run_steps()
    runs = history(released.folder)
    assert (runs["id"].to_list()[:2], runs["verdict"].to_list()) == (kept, ["ship", "block", "ship"])
