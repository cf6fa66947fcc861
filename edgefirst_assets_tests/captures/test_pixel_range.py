"""Thermal frames, and others of more than 8 bits."""

import cv2
import numpy as np
import pytest

from edgefirst_assets.schema.columns import frames_of
from edgefirst_assets_tests.captures.building import encoded, finding, warnings

RAMP = np.tile(np.arange(256), (4, 1))
FRAMES = {
    "degrees": ("a.tif", encoded((18 + RAMP * 19 / 255).astype(np.float32), "TIFF"), (18, 37)),
    "bytes as floats": ("a.tif", encoded(RAMP.astype(np.float32), "TIFF"), (0, 255)),
    "narrow": ("a.png", encoded((7400 + RAMP * 2).astype(np.uint16)), (7400, 7910)),
    "14 bits": ("a.png", encoded((RAMP * 64).astype(np.uint16)), (0, 16320)),
    "12-bit colour": (
        "a.png",
        cv2.imencode(".png", np.dstack([RAMP * 16] * 3).astype(np.uint16))[1].tobytes(),
        (0, 4080),
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_flat_frame_is_named_and_the_setting_restores_it(project, kind):
    name, content, ends = FRAMES[kind]
    flat = project.read({name: content})
    assert "pixel_range = [" in finding(flat, "flat_frame")["remedy"]
    for setting, tolerance in ((list(ends), 0), ('"auto"', 2)):
        capture = project.read({"session.toml": f"pixel_range = {setting}"})
        assert warnings(capture) == []
        (frame,) = project.frames(capture)
        np.testing.assert_allclose(frame.rgb()[..., 1], RAMP, atol=tolerance)
        assert frames_of(capture.annotations)["pixels"][0] != frames_of(flat.annotations)["pixels"][0]


def test_a_frame_that_fills_its_range_needs_nothing_and_one_of_8_bits_takes_nothing(project):
    assert warnings(project.read({"a.png": encoded((RAMP * 257).astype(np.uint16))})) == []
    capture = project.read({"a.png": encoded(RAMP.astype(np.uint8)), "session.toml": "pixel_range = [0, 9]"})
    np.testing.assert_array_equal(project.frames(capture)[0].rgb()[..., 0], RAMP)


def test_a_range_that_misses_the_values_or_runs_backwards(project):
    assert warnings(
        project.read({"a.png": FRAMES["narrow"][1], "session.toml": "pixel_range = [0, 4095]"})
    ) == ["flat_frame"]
    assert "must be below" in project.read({"session.toml": "pixel_range = [9, 0]"}).failure
