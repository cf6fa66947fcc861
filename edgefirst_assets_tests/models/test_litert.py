"""A real LiteRT inference that needs no reference model."""

import polars as pl
import pytest

from edgefirst_assets_tests.models.litert_toy import write_litert_detector
from edgefirst_assets_tests.toy import MODEL, cell_box


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_it_finds_each_animal_with_its_brightness_as_the_score(toy, no_report, dtype):
    write_litert_detector(toy.folder / "toy.tflite", dtype)
    toy.configure(models=MODEL.replace("toy.onnx", "toy.tflite"))
    toy.write_frame("a", "f", scene := {6: "cat", 9: "dog"}, brightness=204)
    toy.write_labels("a", {"f": scene})
    results = toy.run_steps()
    found = pl.read_ipc(toy.store / "predictions/toy/a.arrow").sort(pl.col("label").cast(str))
    assert found.select("label", "box_pixels").rows() == [("cat", cell_box(6)), ("dog", cell_box(9))]
    assert found["score"].to_list() == pytest.approx([204 / 255] * 2, abs=1e-5)
    assert toy.metric("box.ap") == pytest.approx(1)
    assert "litert" in results["audit"]["models"]["toy"]["runtime"]
