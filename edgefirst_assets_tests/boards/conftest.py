import pytest

from edgefirst_assets.models.boards import connection as connection
from edgefirst_assets_tests.boards.bench import Bench


@pytest.fixture
def board(tmp_path, monkeypatch, no_report):
    monkeypatch.setattr(connection, "_PAUSES", (0.25, 0, 0, 0))
    return Bench(tmp_path / "board")
