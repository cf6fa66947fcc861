import pytest

from edgefirst_assets_tests.captures.building import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def settled(monkeypatch):
    """Treat files as old enough to remember, without waiting for the clock."""
    for module in ("captures.files.hashes", "captures.files.listing"):
        monkeypatch.setattr(f"edgefirst_assets.{module}.is_rememberable", lambda status: True)
