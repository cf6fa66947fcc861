"""Input past a limit is refused with the limit and a remedy, and input at the limit is read."""

import gzip
import json

import pytest

from edgefirst_assets.captures.annotations import reading
from edgefirst_assets.captures.files import session_files
from edgefirst_assets.errors import OUT_OF_MEMORY
from edgefirst_assets.models import resolving
from edgefirst_assets.models.imported import reading as importing
from edgefirst_assets.pipeline.steps import annotations_builder as annotations
from edgefirst_assets.schema import limits
from edgefirst_assets_tests.toy import cell_box

pytestmark = pytest.mark.usefixtures("no_report")


def reason_of(toy):
    toy.run_steps()
    return toy.get_status()["a"].reason or ""


@pytest.mark.parametrize(
    ("module", "name", "amount", "said"),
    [
        (limits, "MAX_OBJECTS_ON_A_FRAME", 2, "f000.png: Its labels hold 2 objects, over the limit of 1"),
        (reading, "MAX_CLASSES", 2, "has 2 classes, over the limit of 1"),
        (session_files, "MAX_LABEL_ENTRIES", 6, "labels.json: It has 6 JSON objects, over the limit of 5"),
        (session_files, "MAX_LABEL_BYTES", 1000, "labels.json: It has 1,000 bytes, over the limit of 999"),
    ],
)
@pytest.mark.parametrize("is_past", [False, True])
def test_labels(toy, monkeypatch, module, name, amount, said, is_past):
    toy.add_session("a", frames=1)
    toy.labels("a").write_text(toy.labels("a").read_text().ljust(1000))
    monkeypatch.setattr(module, name, amount - is_past)
    reason = reason_of(toy)
    assert said in reason if is_past else toy.metric("box.ap") == 1


def test_a_gzipped_file_counts_as_unpacked(toy, monkeypatch):
    toy.add_session("a")
    (toy.sessions / "a/labels.json.gz").write_bytes(gzip.compress(toy.labels("a").read_bytes().ljust(1000)))
    toy.labels("a").unlink()
    monkeypatch.setattr(session_files, "MAX_LABEL_BYTES", 999)
    assert "It has 1,000 bytes, over the limit" in reason_of(toy)


@pytest.mark.parametrize(
    ("module", "name", "said"),
    [(limits, "MAX_OBJECTS_ON_A_FRAME", "f.png has 2 objects"), (importing, "MAX_CLASSES", "2 classes")],
)
def test_imported_results(toy, monkeypatch, module, name, said):
    toy.write_frame("a", "f", {0: "cat"})
    toy.write_labels("a", {"f": {0: "cat"}})
    (toy.folder / "device").mkdir()
    results = [{"image_id": 0, "category_id": each, "bbox": cell_box(0), "score": 0.9} for each in (0, 1)]
    (toy.folder / "device/a.json").write_text(json.dumps(results))
    toy.configure(models='[models.device]\npredictions = "device"')
    monkeypatch.setattr(module, name, 1)
    assert f"{said}, over the limit of 1" in reason_of(toy)


def test_a_models_classes(toy, monkeypatch):
    monkeypatch.setattr(resolving, "MAX_CLASSES", 1)
    assert "2 classes, over the limit of 1" in toy.project().model("toy").error


def test_running_out_of_memory_has_a_remedy(toy, monkeypatch):
    toy.add_session("a")
    monkeypatch.setattr(annotations, "read_session", lambda *_, **__: bytearray(1 << 60))
    assert OUT_OF_MEMORY in reason_of(toy)
