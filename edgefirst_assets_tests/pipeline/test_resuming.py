"""A build that is stopped goes on from where it was. Real kills are in end_to_end/test_interruptions.py."""

import contextlib
import shutil

import pytest

from edgefirst_assets.cache import lmdb_writing
from edgefirst_assets.captures.frames.loading import SourceFrame
from edgefirst_assets.concurrency import threads
from edgefirst_assets.models.predictor import Predictor
from edgefirst_assets.pipeline import pruning
from edgefirst_assets.pipeline.sources import inference as checkpoints
from edgefirst_assets.pipeline.steps import lmdb_cache_builder as cache
from edgefirst_assets_tests.pipeline.test_random_edits import current_contents
from edgefirst_assets_tests.toy import write_detector

FRAMES, DONE = 12, 8


@pytest.fixture
def long(toy, monkeypatch):
    monkeypatch.setattr(checkpoints, "_SECONDS", 0)
    monkeypatch.setattr(lmdb_writing, "_TRANSACTION_BYTES", 1)
    monkeypatch.setattr(threads, "_MAX_BATCH", 1)
    toy.scenes = toy.add_session("a", FRAMES)
    return toy


def stop(toy, owner, method):
    original = getattr(owner, method)

    def until_stopped(*arguments):
        frame = arguments[0].ref.file if owner is SourceFrame else arguments[-1][0]
        if frame.endswith(f"f{DONE:03}.png"):
            raise KeyboardInterrupt
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(owner, method, until_stopped)
        toy.run_steps()
    assert list(toy.store.rglob("*.unfinished/*"))


def assert_as_from_scratch(toy):
    assert not list(toy.store.rglob("*.unfinished"))
    resumed = current_contents(toy)
    shutil.rmtree(toy.store)
    toy.run_steps()
    assert resumed == current_contents(toy)


@pytest.mark.parametrize(
    ("owner", "method", "expected"),
    [(SourceFrame, "rgb", (FRAMES - DONE + 1, FRAMES)), (Predictor, "predict_batch", (1, FRAMES - DONE + 1))],
)
def test_only_the_rest_is_done_and_a_frame_that_changed_meanwhile(long, run, owner, method, expected):
    stop(long, owner, method)
    long.write_frame("a", "f002", {5: "dog"})
    assert run(long) == expected
    assert_as_from_scratch(long)


def test_saved_predictions_are_not_used_if_damaged_or_of_another_model(long, run):
    stop(long, Predictor, "predict_batch")
    first = min(long.store.rglob("*.unfinished/*"))
    first.write_bytes(first.read_bytes().replace(b"cat", b"dog"))
    assert run(long) == (0, FRAMES - DONE + 1)
    shutil.rmtree(long.store)
    stop(long, Predictor, "predict_batch")
    write_detector(long.folder / "toy.onnx", channels=(1, 0))
    assert run(long) == (0, FRAMES)


def test_a_cache_begins_again_after_a_restart_of_the_machine(long, run, monkeypatch, tmp_path):
    stop(long, SourceFrame, "rgb")
    (tmp_path / "boot_id").write_text("another")
    monkeypatch.setattr(cache, "_BOOT_ID", tmp_path / "boot_id")
    assert run(long) == (FRAMES, FRAMES)


def test_unfinished_work_is_swept_once_its_session_is_gone(long):
    stop(long, SourceFrame, "rgb")
    pruning.sweep_unfinished(long.project(), long.get_status())
    assert list(long.store.rglob("*.unfinished"))
    (long.sessions / "a").rename(long.sessions / "b")
    pruning.sweep_unfinished(long.project(), long.get_status())
    assert not list(long.store.rglob("*.unfinished"))
