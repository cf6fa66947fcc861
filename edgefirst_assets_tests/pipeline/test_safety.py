import errno
import json
import os
import resource
import shutil
import signal
from dataclasses import replace

import pytest

from edgefirst_assets.errors import DiskError, ModelError, NewerFormatError, SessionChangedError, StoreError
from edgefirst_assets.pipeline import pruning, stored
from edgefirst_assets.pipeline.failures import MAX_ATTEMPTS
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.steps import annotations_builder as annotating
from edgefirst_assets.storage.tables import read_table, verified_stamp, write_table
from edgefirst_assets_tests.toy import MODEL, Toy, numbers

OUTPUTS = {
    "annotations/a.arrow": (0, 0),
    "findings/a.arrow": (0, 0),
    "lmdb_cache/letterbox_64x64/a.db": (2, 0),
    "predictions/toy/a.arrow": (0, 2),
    "session_metrics/toy/a.arrow": (0, 0),
    "validation_metrics/metrics.arrow": (0, 0),
    "validation_metrics/metrics.json": (0, 0),
}


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.fixture
def built(toy, run):
    toy.add_session("a")
    run(toy)
    return toy


def steps_of(toy):
    return list(session_plan(toy.project(), "a").steps.values())


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[: len(content) // 2], lambda _: b""])
def test_a_damaged_output_is_noticed_and_rebuilt(built, run, damage):
    expected = numbers(built.results())
    for name, cost in OUTPUTS.items():
        path = built.store / name
        damaged = damage(path.read_bytes())
        path.write_bytes(damaged)
        assert run(built) == cost, name
        assert path.read_bytes() != damaged, name
        assert numbers(built.results()) == expected


def test_a_newer_table_is_refused_and_kept(built, run):
    path = built.store / "annotations/a.arrow"
    write_table(path.with_suffix(".new"), [read_table(path)], replace(verified_stamp(path), format=99))
    path.with_suffix(".new").replace(path)
    before = built.files()
    with pytest.raises(NewerFormatError, match=r"a\.arrow has format version 99.*Upgrade"):
        run(built)
    assert built.files() == before


def test_newer_metrics_are_refused_and_kept(built, run):
    (built.store / "validation_metrics/metrics.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(NewerFormatError, match=r"metrics\.json"):
        run(built)
    assert built.results() == {"format": 99}


def test_a_disk_that_takes_no_more_leaves_earlier_outputs_whole(built, run):
    built.add_session("a", frames=40)
    annotations, cache, *_ = steps_of(built)
    annotations.ensure()
    before, limits = built.files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(DiskError, match=r"a\.db.*Free some space"):
            cache.ensure()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert built.files().items() - before.items() == {("failures/a.json", built.files()["failures/a.json"])}
    assert before.items() < built.files().items()
    assert (run(built), built.metric("box.ap")) == ((40, 40), 1)


def test_a_transient_fault_is_retried_a_bounded_number_of_times(toy, monkeypatch):
    def failing_disk(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    toy.add_session("a")
    real_write = annotating.write_table
    monkeypatch.setattr(annotating, "write_table", failing_disk)
    attempts = 0
    while (steps := toy.get_status()["a"].due_steps(retry_all=False)) and attempts < 10:
        attempts += 1
        with pytest.raises(DiskError):
            steps[0].ensure()
    assert (attempts, toy.states()) == (MAX_ATTEMPTS, {"a": "failed"})
    monkeypatch.setattr(annotating, "write_table", real_write)
    toy.get_status()["a"].due_steps(retry_all=True)[0].ensure()
    assert not (toy.store / "failures/a.json").exists()


def test_a_session_that_changes_while_it_is_read_is_not_published(toy):
    toy.add_session("a")
    step = steps_of(toy)[0]
    step.inputs()
    toy.write_frame("a", "late", {})
    with pytest.raises(SessionChangedError):
        step.ensure()
    assert list(toy.files()) == ["failures/a.json"]


def test_a_frame_replaced_after_annotating_is_not_cached_under_its_old_hash(toy):
    toy.add_session("a")
    annotations, cache, *_ = steps_of(toy)
    annotations.ensure()
    toy.write_frame("a", "f000", {})
    with pytest.raises(SessionChangedError, match=r"f000\.png"):
        cache.ensure()
    assert not cache.output.path.exists()


def test_a_step_run_alone_refuses_outdated_upstream_outputs(built):
    built.add_session("a", frames=3)
    annotations, _, predictions, scoring, profile = steps_of(built)
    annotations.ensure()
    with pytest.raises(StoreError, match="Materialize `lmdb_cache_letterbox_64x64` first"):
        predictions.ensure()
    with pytest.raises(StoreError, match="Materialize `predictions_toy` first"):
        scoring.ensure()
    with pytest.raises(StoreError, match="Materialize `lmdb_cache_letterbox_64x64` first"):
        profile.ensure()


def test_a_window_outside_a_frame_names_the_frame(toy, run):
    toy.configure(models=MODEL + "window = [0, 0, 65, 64]")
    toy.add_session("a")
    assert run(toy) == (0, 0)
    assert ".png: the window [0, 0, 65, 64] reaches outside" in toy.get_status()["a"].reason


def test_a_copy_of_the_store_checks_only_the_outputs_that_differ(built, tmp_path, monkeypatch):
    copy = Toy(tmp_path / "copy")
    shutil.copytree(built.folder, copy.folder, dirs_exist_ok=True)
    damaged = copy.store / "session_metrics/toy/a.arrow"
    damaged.write_bytes(damaged.read_bytes().replace(b"cat", b"dog"))
    checked, check = [], stored._verified_stamp
    monkeypatch.setattr(stored, "_verified_stamp", lambda path: checked.append(path) or check(path))
    assert copy.get_status()["a"].reason == "session_metrics_toy: the stored file is damaged"
    assert set(checked) == {damaged}


def test_partial_files_are_swept_unless_their_writer_lives(built):
    store = built.project().store
    dead, alive = store.root / "annotations/.a.arrow.partial", store.root / "annotations/.b.c.arrow.partial"
    dead.touch()
    alive.touch()
    with store.lock("b.c"):
        pruning.sweep_partial_files(store)
    assert (dead.exists(), alive.exists()) == (False, True)


def test_prune_finds_only_our_own_unneeded_outputs(built, run):
    built.add_session("b")
    run(built)
    shutil.rmtree(built.sessions / "b")
    built.configure(models=MODEL.replace("models.toy", "models.renamed"))
    (built.store / "annotations/mine.arrow").write_text("a user's own file")
    unneeded = {os.path.relpath(item.path, built.store) for item in pruning.find_unused(built.project())}
    assert unneeded == {
        *(
            "annotations/b.arrow",
            "findings/b.arrow",
            "lmdb_cache/letterbox_64x64/b.db",
            "session_profile/b.arrow",
        ),
        *(f"{stage}/toy/{session}.arrow" for stage in ("predictions", "session_metrics") for session in "ab"),
    }


def test_prune_keeps_the_cache_of_a_model_that_cannot_be_read(built):
    (built.folder / "toy.onnx").unlink()
    assert pruning.find_unused(built.project()) == []


def test_an_automated_run_checks_again_that_the_session_has_settled(toy):
    toy.add_session("a")
    step = steps_of(toy)[0]
    step.plan.wait_to_settle = True
    with pytest.raises(SessionChangedError):
        step.ensure()
    assert list(toy.files()) == ["failures/a.json"]


def test_imported_results_have_to_settle_too(toy, run):
    toy.configure('ready_marker = "READY"', '[models.device]\npredictions = "device"')
    toy.add_session("a")
    (toy.sessions / "a/READY").touch()
    (toy.folder / "device/a").mkdir(parents=True)
    (toy.folder / "device/a/f000.txt").write_text("0 0.125 0.125 0.25 0.25 0.9")
    assert toy.states(wait_to_settle=True) == {"a": "arriving"}


def test_a_failure_is_not_held_against_content_that_came_after_it(toy, monkeypatch):
    def read_half_written(*arguments, **options):
        results.write_text("[]")
        raise ModelError("cut off")

    toy.configure(models='[models.device]\npredictions = "device"')
    toy.add_session("a")
    results = toy.folder / "device/a.json"
    results.parent.mkdir()
    results.write_text("[")
    annotations, importing, *_ = steps_of(toy)
    annotations.ensure()
    monkeypatch.setattr("edgefirst_assets.models.imported.reading.read_imported", read_half_written)
    with pytest.raises(ModelError):
        importing.ensure()
    assert toy.states() == {"a": "stale"}
