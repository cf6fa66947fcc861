"""Damaged containers give frames that decode, or a finding."""

import io
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefirst_assets.errors import SessionError
from edgefirst_assets_tests.captures.building import Project, boxes, encoded, photo
from edgefirst_assets_tests.captures.test_containers import (
    FRAMES,
    PLANES,
    RGB,
    camera_messages,
    datum,
    mcap,
    video_extra,  # noqa: F401
    write_lmdb,
)
from edgefirst_assets_tests.captures.test_properties import assert_answered, spliced, splices

# Overwriting keeps a container's offsets true, so the damage reaches further in than a splice does.
places = st.integers(0, 9999).map(lambda place: place / 10000)
overwrites = st.lists(
    st.tuples(places, st.just(1), st.binary(min_size=1, max_size=1)), min_size=1, max_size=3
)
damage = overwrites | splices
EXAMPLES = 25


def answer(files, records=()):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        if records:
            write_lmdb(project.sessions / "s", records)
        capture = project.read(files)
        assert_answered(capture)
        sizes = capture.annotations.unique("file", maintain_order=True)["size"]
        for frame, (width, height) in zip(project.frames(capture), sizes, strict=True):
            try:
                assert frame.rgb().shape == (height, width, 3)
            except SessionError as error:  # Only decoding shows damage inside a JPEG's scan.
                assert folder in str(error)
        return capture


RECORDS = {
    "raw": datum(data=PLANES.tobytes(), label=1),
    "tiny": datum(data=b"abc", height=1, width=1, label=1),
    "float": datum(float_data=PLANES.ravel(), label=1),
    "encoded": datum(data=encoded(RGB), encoded=True, label=1),
}


@settings(max_examples=EXAMPLES)
@given(st.sampled_from(list(RECORDS)), damage)
def test_a_mangled_datum_costs_at_most_its_own_frame(kind, edits):
    capture = answer({"labels.txt": "cat\ndog"}, [RECORDS["raw"], spliced(RECORDS[kind], edits)])
    assert capture.annotations["label"][0] == "dog"
    assert capture.annotations.height + capture.excluded == 2


@settings(max_examples=EXAMPLES)
@given(
    st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]), damage
)
def test_a_mangled_archive_never_gives_another_box(method, edits):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {"a.png": photo(size=(8, 8), form="PNG"), "a.txt": "0 .5 .5 .5 .5"}.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    capture = answer({"x.zip": spliced(buffer.getvalue(), edits)})
    assert boxes(capture) in ([], [("a", "0", 2, 2, 4, 4)])


@pytest.mark.usefixtures("video_extra")
@settings(max_examples=EXAMPLES)
@given(st.sampled_from(["jpeg", "h264"]), damage)
def test_a_mangled_recording_is_whole_or_has_a_finding(form, edits):
    capture = answer({"r.mcap": spliced(mcap(form), edits)})
    assert capture.annotations.height == FRAMES or capture.findings.height


@pytest.mark.usefixtures("video_extra")
@settings(max_examples=EXAMPLES)
@given(st.sampled_from(["jpeg", "h264"]), st.integers(0, FRAMES - 1), damage)
def test_a_mangled_message_keeps_the_numbers_of_the_others(form, number, edits):
    messages = camera_messages(form)
    messages[number] = spliced(messages[number], edits)
    capture = answer({"r.mcap": mcap(form, messages)})
    assert capture.annotations.height == FRAMES or capture.findings.height
    assert number >= 8 or capture.annotations["frame"][-1] == FRAMES - 1
