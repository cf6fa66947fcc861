import numpy as np
import pytest

from edgefirst_assets.config import MeanStd
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor

ORANGE = np.full((2, 4, 3), (200, 100, 50), np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("channels", "first", "second"),
    [
        ("rgb", [200, 100, 50], [200, 100, 50]),
        ("bgr", [50, 100, 200], [50, 100, 200]),
        ("rgba", [200, 100, 50, 255], [200, 100, 50, 255]),
        ("bgra", [50, 100, 200, 255], [50, 100, 200, 255]),
        ("grey", [124], [124]),
        ("yuyv", [123, 91], [123, 175]),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_channels(channels, first, second, layout, dtype):
    tensor = to_tensor(ORANGE, TensorSettings(channels, layout, dtype, "raw"))
    pixels = tensor[0] if layout == "nhwc" else tensor[0].transpose(1, 2, 0)
    assert pixels.tolist() == [[first, second] * 2] * 2


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, NOISE / 255),
        ({"dtype": "float16", "normalize": "signed"}, NOISE / 127.5 - 1),
        ({"dtype": "float64", "normalize": "raw"}, NOISE),
        ({"normalize": "imagenet"}, (NOISE / 255 - MEAN) / STD),
        ({"normalize": "imagenet", "channels": "bgr"}, ((NOISE / 255 - MEAN) / STD)[..., ::-1]),
        ({"normalize": MeanStd(mean=(0.1, 0.2, 0.3), std=(0.5,))}, (NOISE / 255 - (0.1, 0.2, 0.3)) / 0.5),
        ({"dtype": "uint8", "scale": 0.0078125, "zero_point": 128}, NOISE),
        ({"dtype": "int8", "scale": 0.02, "zero_point": 3}, NOISE - 128.0),
        ({"dtype": "uint8", "normalize": "unsigned"}, NOISE),
        ({"dtype": "int16", "scale": 1 / 32767}, np.rint(NOISE / 255 * 32767)),
        (
            {"dtype": "int8", "normalize": "imagenet", "scale": 0.01, "zero_point": -14},
            np.clip(np.rint((NOISE / 255 - MEAN) / STD / 0.01) - 14, -128, 127),
        ),
    ],
)
def test_values_equal_the_formula(settings, expected, layout):
    settings = TensorSettings(layout=layout, **settings)
    tensor = to_tensor(NOISE, settings)
    expected = expected if layout == "nhwc" else expected.transpose(2, 0, 1)
    assert tensor.flags.c_contiguous
    np.testing.assert_array_equal(tensor, expected[None].astype(settings.dtype), strict=True)


@pytest.mark.parametrize(
    ("image", "settings", "remedy"),
    [
        (ORANGE[:, :3], TensorSettings("yuyv"), "`size` even"),
        (ORANGE, TensorSettings("grey", normalize="imagenet"), "`normalize`"),
        (ORANGE, TensorSettings(normalize=MeanStd(mean=(0.5, 0.5), std=(1.0, 1.0))), "3 values"),
    ],
)
def test_impossible_settings_name_the_remedy(image, settings, remedy):
    with pytest.raises(ModelError, match=remedy):
        to_tensor(image, settings)
