"""Projects with stores as released versions wrote them. They are never regenerated, and must keep opening."""

import shutil
from pathlib import Path

import pytest

from edgefirst_assets import open_cache
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets_tests.toy import numbers


@pytest.fixture(params=["format-1"])
def released(request, toy):
    shutil.unpack_archive(Path(__file__).parent / "stores" / f"{request.param}.tar.gz", toy.folder)
    return toy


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


def test_the_modules_that_released_docs_name_keep_their_import_paths(released):
    from edgefirst_assets.captures.detection import FORMATS
    from edgefirst_assets.models.decoders.registry import fit_decoders
    from edgefirst_assets.models.runtimes.registry import runtime_for
    from edgefirst_assets.pipeline.survey import survey
    from edgefirst_assets.store import Store

    assert ("coco" in FORMATS, callable(fit_decoders)) == (True, True)
    assert runtime_for(Path("a.ONNX")).package == "onnxruntime"
    assert list(survey(released.project(), wait_to_settle=False)) == ["a", "b"]
    store = Store(released.store)
    paths = [
        store.annotations("a"),
        store.findings("a"),
        store.cache("letterbox_64x64", "a"),
        store.synced_sessions,
    ]
    assert all(
        path.is_file() for path in [*paths, store.predictions("toy", "a"), store.session_metrics("toy", "a")]
    )
