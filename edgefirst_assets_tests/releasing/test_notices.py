import dagster as dg
import pytest

import edgefirst_assets as ea
from edgefirst_assets_tests.end_to_end.test_daemon import DEV
from edgefirst_assets_tests.processes import dagster_home, free_port, serving, wait_for
from edgefirst_assets_tests.releasing.conftest import SECRET, configure, receiving

VARIABLE = "EDGEFIRST_ASSETS_NOTIFY"


def holds_the_secret(*folders):
    return [
        path
        for each in folders
        for path in each.rglob("*")
        if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


@pytest.mark.slow
def test_a_failed_notice_changes_no_verdict_and_is_sent_by_the_next_run(dim, monkeypatch):
    configure(dim, 0.7)
    finished = dim.cli("run", **{VARIABLE: f"json://127.0.0.1:{free_port()}/{SECRET}"})
    assert finished.returncode == 1 and "A notice did not reach" in finished.stdout
    assert SECRET not in finished.stdout and not holds_the_secret(dim.folder)
    with receiving() as (url, notices):
        monkeypatch.setenv(VARIABLE, url)
        assert [ea.run(dim.folder).verdict for _ in range(2)] == ["block"] * 2
    assert len(notices) == 1


@pytest.mark.slow
def test_a_daemon_sends_one_notice_for_a_block_and_one_for_runs_that_fail(dim, tmp_path):
    configure(dim, 0.5, settings="settle_seconds = 0")
    home = dagster_home(tmp_path)
    assert dim.cli("run", DAGSTER_HOME=str(home)).returncode == 0
    failed = dg.RunsFilter(job_name="validate_sessions", statuses=[dg.DagsterRunStatus.FAILURE])
    with (
        receiving() as (url, notices),
        dg.DagsterInstance.from_config(str(home)) as instance,
        serving(DEV, dim.folder, tmp_path / "log", DAGSTER_HOME=str(home), **{VARIABLE: url}),
    ):
        states = instance.all_instigator_state
        wait_for(
            lambda: any("notice" in each.name and each.instigator_data.cursor for each in states()), "a tick"
        )
        configure(dim, 0.7, settings="settle_seconds = 0")
        wait_for(lambda: instance.get_runs(failed), "the block")
        run = dim.results()["run"]
        # With a file in place of its folder, the history cannot take the next result.
        (dim.store / "history").rename(tmp_path / "history")
        (dim.store / "history").touch()
        configure(dim, 0.8, settings="settle_seconds = 0")
        wait_for(lambda: len(notices) > 1, "the notice of a failure")
    assert [each["title"] for each in notices] == [
        "Block: twin must not ship, judged on these frames only",
        "No verdict: the run failed",
    ]
    assert "The worst session is night" in notices[0]["message"] and f"/runs/{run}" in notices[0]["message"]
    assert "history" in notices[1]["message"] and not holds_the_secret(tmp_path)
