"""The guide to a fixed camera, run as it is written."""

import shlex

import pytest

from edgefirst_assets_tests.deployed.walks import add_video
from edgefirst_assets_tests.test_docs import ROOT, blocks
from edgefirst_assets_tests.toy import STOCK_COMMAND, run_command

GUIDE = ROOT / "docs/guides/fixed-camera.md"


@pytest.mark.slow
def test_from_a_detector_to_a_gated_count(toy, shared):
    add_video(toy, shared, "TUD-Campus")
    (toy.folder / "models").mkdir()
    (toy.folder / "models/detector.onnx").symlink_to(shared / "models/yolov8n_int8.onnx")
    toy.config.write_text("")
    for text in blocks(GUIDE, "toml"):
        file = toy.sessions / "TUD-Campus/session.toml" if "session.toml" in text else toy.config
        with file.open("a") as stream:
            stream.write(text)
    for line in "".join(blocks(GUIDE, "sh")).splitlines():
        finished = run_command(shlex.split(line, comments=True), toy.folder)
        assert finished.returncode == 0, finished.stdout
    gate = toy.results()["gate"]
    assert gate["verdict"] == "ship"
    assert {rule["metric"] for rule in gate["rules"]} == {"count.mae", "count.bias", "count.crossing_error"}
    summary = (toy.store / "validation_metrics/summary.md").read_text()
    assert "edgefirst-assets export release" in summary and "score floor" not in summary
    finished = run_command(STOCK_COMMAND, toy.folder)
    assert finished.returncode == 0, finished.stdout
