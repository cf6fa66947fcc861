import pytest

from edgefirst_assets.cache.seal import seal, verified_stamp
from edgefirst_assets.errors import NewerFormatError
from edgefirst_assets.storage.store import FORMAT_VERSION, Stamp
from edgefirst_assets_tests.cache.sessions import STAMP


@pytest.fixture
def sealed(tmp_path):
    path = tmp_path / "s.db"
    path.write_bytes(b"pages" * 10)
    seal(path, STAMP)
    return path


def test_a_whole_file_gives_its_stamp(sealed):
    assert verified_stamp(sealed) == STAMP


def test_any_changed_missing_or_added_byte_is_noticed(sealed):
    whole = sealed.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :], whole[:at], whole + b"\0"):
            sealed.write_bytes(damaged)
            assert verified_stamp(sealed) is None


def test_a_newer_format_is_refused(tmp_path):
    seal(tmp_path / "s.db", Stamp({}, format=FORMAT_VERSION + 1))
    with pytest.raises(NewerFormatError, match="Upgrade"):
        verified_stamp(tmp_path / "s.db")
