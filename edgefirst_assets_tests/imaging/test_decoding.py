import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from edgefirst_assets.imaging.decoding import decode_image
from edgefirst_assets.imaging.headers import ImageError, read_header, upright_size
from edgefirst_assets_tests.captures.building import encoded, photo

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = RGB[..., 0]
GREY_TWIN = np.dstack([GREY] * 3)
PALETTE = Image.fromarray(RGB).quantize(16)


def upright(content):
    return decode_image(content, read_header(content).orientation)


def test_an_ordinary_jpeg_equals_opencv():
    expected = cv2.imdecode(np.frombuffer(photo(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    np.testing.assert_array_equal(decode_image(photo()), expected)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(orientation, form):
    content = photo(form=form, orientation=orientation)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    header = read_header(content)
    assert upright_size(header.size, header.orientation) == expected.size
    np.testing.assert_allclose(upright(content), np.asarray(expected), atol=2)


def test_the_eight_exif_photos_show_one_picture(shared):
    pictures = [upright(path.read_bytes()) for path in sorted(shared.glob("data/exif_orientation/*.jpg"))]
    assert len(pictures) == 8
    # Each has its own digit painted on it.
    assert all(np.abs(picture.astype(int) - pictures[0]).mean() < 5 for picture in pictures)
    assert np.abs(pictures[0][:, ::-1].astype(int) - pictures[0]).mean() > 20


@pytest.mark.parametrize(
    ("content", "twin"),
    [
        (encoded(GREY), GREY_TWIN),
        (encoded(np.dstack([GREY, RGB[..., 1]])), GREY_TWIN),
        (encoded(np.dstack([RGB, GREY])), RGB),
        (encoded(PALETTE), np.asarray(PALETTE.convert("RGB"))),
        (encoded(PALETTE, transparency=bytes(range(16))), np.asarray(PALETTE.convert("RGB"))),
        (encoded(GREY > 127), (GREY_TWIN > 127) * 255),
        (encoded(GREY.astype(np.uint16) * 257), GREY_TWIN),
        (encoded(GREY.astype(np.uint16) * 257, "TIFF"), GREY_TWIN),
        (encoded(GREY.astype(np.uint16) * 257, "PPM"), GREY_TWIN),
        (encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY_TWIN),
        (cv2.imencode(".png", RGB[..., ::-1].astype(np.uint16) * 257)[1].tobytes(), RGB),
        (cv2.imencode(".tiff", RGB[..., ::-1].astype(np.uint16) * 257)[1].tobytes(), RGB),
        (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
        (encoded(RGB, "BMP"), RGB),
    ],
    ids=lambda value: "",
)
def test_other_colour_models_equal_their_rgb_twin(content, twin):
    pixels = upright(content)
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, twin)


@pytest.mark.parametrize(("mode", "colour"), [("CMYK", (200, 100, 50)), ("L", (90, 90, 90))])
def test_jpeg_colour_models(mode, colour):
    content = encoded(Image.new("RGB", (16, 16), colour).convert(mode), "JPEG", quality=100)
    np.testing.assert_allclose(upright(content)[8, 8], colour, atol=2)


@pytest.mark.parametrize(
    ("orientation", "at_least", "shape"),
    [
        (1, (100, 50), (50, 100)),
        (1, (101, 10), (100, 200)),
        (1, (20, 10), (13, 25)),
        (6, (50, 100), (100, 50)),
    ],
)
def test_reduced_decoding_is_never_too_small(orientation, at_least, shape):
    reduced = decode_image(photo(), orientation, at_least)
    assert reduced.shape == (*shape, 3)
    np.testing.assert_allclose(reduced.mean((0, 1)), decode_image(photo()).mean((0, 1)), atol=3)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "WEBP", "TIFF"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_cut_image_is_refused(form, kept):
    content = photo(form=form)
    with pytest.raises(ImageError):
        read_header(content[: int(len(content) * kept)])


def test_a_thumbnail_does_not_pass_for_the_end_and_padding_is_harmless():
    content = encoded(Image.open(io.BytesIO(photo())), "JPEG", comment=photo(size=(8, 8)))
    assert read_header(content + bytes(100)).size == (200, 100)
    with pytest.raises(ImageError, match="cut off"):
        read_header(content[:-200])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_an_enormous_header_is_refused(side):
    content = bytearray(encoded(GREY))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    for read in (read_header, decode_image):
        with pytest.raises(ImageError, match="limit of 80,000,000 pixels"):
            read(bytes(content))
