"""The published results never outlive a run that failed, and a fault in a picture never withholds them."""

import re
import shutil
import signal
import subprocess

import dagster as dg
import pytest

from edgefirst_assets.config import store_of
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.pipeline.validation import builder as validating
from edgefirst_assets.report.formats import previews
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.gate.rivals import Rivals
from edgefirst_assets_tests.processes import running, wait_for
from edgefirst_assets_tests.toy import STOCK_COMMAND, run_command

RUN = ["edgefirst-assets", "run"]


def files_that_say_ship(store):
    return [
        path.name
        for path in (store / "validation_metrics").glob("*")
        if re.search(rb"(?i)\bship\b", path.read_bytes())
    ]


@pytest.fixture
def shipped(rivals):
    assert rivals.verdict() == "ship"
    assert len(files_that_say_ship(rivals.store)) == 4
    return rivals


def fail(*arguments, **options):
    raise ZeroDivisionError("no room to draw")


@pytest.mark.slow
@pytest.mark.parametrize("command", [RUN, STOCK_COMMAND], ids=["ours", "stock"])
def test_a_bad_config_leaves_only_its_own_message(shipped, command):
    shipped.config.write_text(shipped.config.read_text().replace("max_drop", "max_dorp"))
    assert run_command(command, shipped.folder).returncode != 0
    assert files_that_say_ship(shipped.store) == []
    assert "Did you mean `max_drop`?" in (shipped.store / "validation_metrics/summary.md").read_text()


def test_a_misnamed_config_exits_2_and_withdraws_the_verdict(shipped):
    shipped.config.rename(shipped.folder / "edgefirst_assets.toml")
    finished = shipped.cli("run")
    assert (finished.returncode, "edgefirst_assets.toml is not read" in finished.stdout) == (2, True)
    assert files_that_say_ship(shipped.store) == []


@pytest.mark.slow
def test_without_any_config_the_output_says_so(toy):
    toy.add_session("a", frames=1)
    toy.config.unlink()
    finished = toy.cli("run")
    assert (finished.returncode, "there is no edgefirst-assets.toml here" in finished.stdout) == (0, True)


@pytest.mark.parametrize(
    "text", ['store = "out"\n[gate', 'stroe = "out"', 'frame_stride = 0\nstore = "out" # here']
)
def test_the_store_of_a_broken_config_is_found(tmp_path, text):
    (tmp_path / "c.toml").write_text(text)
    assert store_of(tmp_path / "c.toml") == tmp_path / "out"


@pytest.mark.slow
def test_a_killed_run_leaves_no_verdict_and_the_next_one_restores_it(shipped, tmp_path):
    before = shipped.files()
    with running(RUN, shipped.folder, tmp_path / "log") as process:
        wait_for(lambda: (shipped.store / "dagster").exists(), "the run to start")
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert files_that_say_ship(shipped.store) == []
    assert "the last run has not finished" in shipped.cli("status").stdout
    assert (shipped.verdict(), shipped.files()) == ("ship", before)


def test_a_fault_while_pooling_leaves_no_verdict(shipped, monkeypatch):
    shipped.add("hard", misses=["dog"])
    monkeypatch.setattr(validating, "validate", fail)
    with pytest.raises(ZeroDivisionError):
        shipped.run_steps()
    assert files_that_say_ship(shipped.store) == []


@pytest.mark.slow
def test_a_fault_in_the_report_withholds_nothing_and_is_tried_again(shipped, monkeypatch):
    shipped.add("hard", misses=["dog"])
    shipped.gate('{ metric = "box.recall", min = 0.99 }')
    shipped.run_steps()
    shipped.gate('{ metric = "box.recall", min = 0.98 }')
    report = shipped.store / "validation_metrics/report.html"
    with monkeypatch.context() as patch:
        patch.setattr(validating, "render_html", fail)
        job = build_definitions(shipped.config).resolve_job_def("validate_sessions")
        result = job.execute_in_process(raise_on_error=False)
    (made,) = result.asset_materializations_for_node("validation_metrics")
    assert (made.metadata["verdict"].value, shipped.results()["gate"]["verdict"]) == ("block", "block")
    assert "no room to draw" in made.metadata["conclusion"].value["warnings"][-1]
    assert "no room to draw" in report.read_text()
    shipped.run_steps()
    assert "no room to draw" not in report.read_text()


def test_a_fault_in_a_thumbnail_stops_no_inference(toy, monkeypatch):
    toy.add_session("a")
    monkeypatch.setattr(previews, "contact_sheet", fail)
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("sessions", ["a"])
    job = build_definitions(toy.config).resolve_job_def("process_session")
    result = job.execute_in_process(instance=instance, partition_key="a")
    (cache,) = result.asset_materializations_for_node("lmdb_cache_letterbox_64x64")
    assert (toy.states(), "no room to draw" in cache.metadata["preview_fault"].value) == (
        {"a": "current"},
        True,
    )


def errors_of(output):
    """Every line but the progress, and Dagster's own note that it cannot write its event log."""
    others = re.compile(
        r"sessions done$|^(Exception while writing logger call|\[SQL: |\[parameters: |\(Background)"
    )
    return [line for line in output.splitlines() if not others.search(line)]


@pytest.mark.slow
@pytest.mark.parametrize("spare_kb", [0, 200, 800])
def test_a_full_disk_is_one_line_and_no_verdict(shipped, tmp_path, spare_kb):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path], check=False).returncode:
        unavailable("a small file system cannot be mounted")
    shipped.add("hard", misses=["dog"])
    script = f"""
        mv store earlier && mkdir store && mount -t tmpfs -o size=20m none store && cp -r earlier/. store
        mount -o remount,size=$(($(du -sk store | cut -f1) + {spare_kb}))k store
        edgefirst-assets run; code=$?
        cp -r store after; exit $code
    """
    finished = run_command(["unshare", "-rm", "sh", "-c", script], shipped.folder)
    line, *others = errors_of(finished.stdout)
    assert others == [], finished.stdout
    assert (finished.returncode, "space" in line) == (4, True)
    assert files_that_say_ship(shipped.folder / "after") == []


@pytest.mark.slow
def test_a_store_that_goes_during_a_run_is_one_line(tmp_path):
    rivals = Rivals(tmp_path / "project", "abcdefgh")
    with running(RUN, rivals.folder, tmp_path / "log") as process:
        wait_for(lambda: (rivals.store / "annotations/a.arrow").exists(), "the first session")
        shutil.move(rivals.store, tmp_path / "gone")
        code = process.wait()
    (line,) = errors_of((tmp_path / "log").read_text())
    assert (code, "was deleted during the run" in line) == (4, True)


@pytest.mark.slow
def test_an_ascii_terminal_gets_the_message(rivals):
    rivals.add("Übung 東")
    rivals.labels("Übung 東").write_text("{")
    rivals.run_steps()
    finished = rivals.cli("run", PYTHONIOENCODING="ascii")
    assert (finished.returncode, "Session \\xdcbung \\u6771 failed" in finished.stdout) == (3, True), (
        finished.stdout
    )


def test_a_config_that_puts_the_store_among_the_sessions_writes_nothing_there(toy):
    toy.add_session("a")
    toy.configure('store = "sessions/a"')
    before = sorted(toy.sessions.rglob("*"))
    assert (toy.cli("run").returncode, sorted(toy.sessions.rglob("*"))) == (2, before)
