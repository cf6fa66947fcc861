"""The guide from a verdict to a release, run as it is written."""

import re

import pytest

from edgefirst_assets_tests.test_docs import ROOT, blocks
from edgefirst_assets_tests.toy import run_command

GUIDE = ROOT / "docs/guides/releasing.md"


@pytest.mark.slow
def test_from_the_demo_s_block_to_its_release(tmp_path):
    assert run_command(["edgefirst-assets", "demo", "demo"], tmp_path).returncode == 0
    config = tmp_path / "demo/edgefirst-assets.toml"
    shipping, (first, *others) = config.read_text(), blocks(GUIDE, "sh")
    config.write_text("threshold = 0.75".join(shipping.rsplit("threshold = 0.4", 1)))
    blocked = run_command(["sh", "-ec", first], config.parent)
    assert blocked.returncode == 1
    for line in blocks(GUIDE, "text")[0].splitlines():  # the figures vary a little with the processor
        assert re.search(re.sub(r"\d+", r"\\d+", re.escape(line)), blocked.stdout), blocked.stdout
    config.write_text(shipping)
    finished = run_command(["sh", "-ec", "".join(others)], config.parent)
    assert finished.returncode == 0, finished.stdout
    assert "fail to pass" in finished.stdout and "street_int8.onnx: OK" in finished.stdout
