import pytest

from edgefirst_assets_tests.gate.rivals import Rivals


@pytest.fixture
def rivals(tmp_path, no_report):
    """Three sessions on which the candidate ships."""
    return Rivals(tmp_path / "project")
