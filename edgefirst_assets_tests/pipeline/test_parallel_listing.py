"""Listing in other processes gives the statuses that listing here does."""

import shutil

import pytest

from edgefirst_assets.captures.files import parallel_listing
from edgefirst_assets.pipeline.planning import get_status
from edgefirst_assets.pipeline.steps import annotations
from edgefirst_assets_tests.toy import Toy


@pytest.fixture
def archive(tmp_path, monkeypatch, no_report):
    toy = Toy(tmp_path, "workers = 2")
    for name in "abcdefg":
        toy.add_session(name, frames=1)
    toy.run_steps()
    monkeypatch.setattr(parallel_listing, "_SESSIONS_PER_CALL", 1)
    return toy


def digests(statuses):
    return {name: (status.state, status.digest) for name, status in statuses.items()}


def test_changes_are_seen_without_listing_the_other_sessions_here(archive, monkeypatch):
    archive.write_frame("c", "extra", {0: "cat"})
    archive.add_session("h")
    monkeypatch.setattr(parallel_listing, "FEWEST_SESSIONS", 1)
    with monkeypatch.context() as patch:
        patch.delattr(annotations, "list_session")
        found = digests(archive.get_status())
    monkeypatch.setattr(parallel_listing, "FEWEST_SESSIONS", 100)
    assert found == digests(archive.get_status())
    assert [name for name, (state, _) in found.items() if state == "stale"] == ["c", "h"]


def test_a_session_that_cannot_be_listed_fails_alone(archive, monkeypatch):
    monkeypatch.setattr(parallel_listing, "FEWEST_SESSIONS", 1)
    project = archive.project()
    shutil.rmtree(project.sessions["d"].path)
    statuses = get_status(project, wait_to_settle=False)
    assert [name for name, status in statuses.items() if status.state != "current"] == ["d"]
    assert "cannot be read" in statuses["d"].reason
