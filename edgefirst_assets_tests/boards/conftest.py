import pytest

from edgefirst_assets.models.boards import visit
from edgefirst_assets_tests.boards.bench import Bench


@pytest.fixture
def board(tmp_path, monkeypatch, no_report):
    monkeypatch.setattr(visit, "_PAUSES", (0.25, 0, 0, 0))
    return Bench(tmp_path / "board")
