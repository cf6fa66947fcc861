"""A step or a task is one file and one registration. Each test installs one, and uses the real commands."""

import json
import shutil
import sys
from pathlib import Path

import dagster as dg
import pytest

from edgefirst_assets_tests.orchestration.driving import latest_metadata
from edgefirst_assets_tests.photos import deal_photos
from edgefirst_assets_tests.plugins.installing import install, on_path
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, read_results, run_command

COUNTS = "label_counts = label_counts:LabelCounts"
TOTALS = "label_totals = label_counts:LabelTotals"


def gate(metric):
    return f'[gate]\ncandidate = "toy"\nrules = [{{ metric = "{metric}", min = 0.9, with_interval = false }}]'


def report(toy):
    return (toy.store / "validation_metrics/report.html").read_text()


def shown_in_dagster(toy, asset):
    with dg.DagsterInstance.from_config(str(toy.store / "dagster")) as instance:
        return latest_metadata(instance, asset)


@pytest.fixture
def shipping(toy):
    toy.configure(models=MODEL + gate("box.recall"))
    for name in "abc":
        toy.add_session(name)
    toy.run_steps()
    return toy


@pytest.mark.slow
def test_an_advisory_step_is_an_asset_and_shows_in_status_the_metrics_the_report_and_prune(
    shipping, tmp_path
):
    toy, plugin = shipping, install(tmp_path / "site", "label_counts", "steps", f"{COUNTS}\n{TOTALS}")
    status = toy.cli("status", **plugin).stdout
    assert "The advisory step `label_counts` is stale in a, b, c: not built yet." in status
    assert "Session a is" not in status

    finished = toy.cli("run", **plugin)
    assert (finished.returncode, "0 frames decoded, 0 inferred, 0 scored" in finished.stdout) == (0, True), (
        finished.stdout
    )
    assert shown_in_dagster(toy, "label_counts")["labels_counted"] == 4
    advisory = toy.results()["advisory"]
    assert [each["figures"] for each in advisory["label_counts"]["results"]] == [{"labels_counted": 4}] * 3
    assert advisory["label_totals"]["results"][0]["figures"] == {"labels_in_all": 12}
    assert "labels_counted" in report(toy)
    status = toy.cli("status", **plugin).stdout
    assert ("`label_counts` is current" in status, "validation_metrics is current: ship" in status) == (
        True,
        True,
    )

    install(tmp_path / "site", "label_counts", "steps", COUNTS, version="1.1")
    assert "in a, b, c: plugin for steps changed" in toy.cli("status", **plugin).stdout
    shutil.rmtree(toy.sessions / "c")
    listed = toy.cli("prune", "--yes", **plugin).stdout
    assert "label_counts/c.arrow  (its session is gone)" in listed
    assert [name for name in sorted(toy.files()) if name.startswith("outputs")] == [
        f"outputs/{name}.arrow" for name in ("drift", "label_counts/a", "label_counts/b", "label_suspects")
    ]
    assert "(nothing in the config needs label_counts)" in toy.cli("prune", "--dry-run").stdout


@pytest.mark.parametrize(
    ("fault", "cause", "command"),
    [
        ("error", "out of fingers", ["edgefirst-assets", "run"]),
        ("planning", "out of ideas", STOCK_COMMAND),
        ("crash", "died (aborted)", STOCK_COMMAND),
    ],
)
@pytest.mark.slow
def test_an_advisory_step_fails_and_the_verdict_stands(shipping, tmp_path, fault, cause, command):
    toy, plugin = shipping, install(tmp_path / "site", "label_counts", "steps", f"{COUNTS}\n{TOTALS}")
    toy.add_session("d")
    finished = run_command(command, toy.folder, FAULT=fault, **plugin)
    results = toy.results()
    assert (finished.returncode, results["gate"]["verdict"], results["complete"]) == (0, "ship", True), (
        finished.stdout
    )
    assert [session["state"] for session in results["sessions"].values()] == ["current"] * 4
    assert [each["state"] for each in results["advisory"]["label_counts"]["results"]] == ["failed"] * 4
    assert all(cause in text for text in (finished.stdout, results["warnings"][0], report(toy)))


@pytest.mark.slow
def test_a_task_is_scored_sliced_gated_and_reported(shipping, tmp_path):
    toy, plugin = shipping, install(tmp_path / "site", "centre_task", "tasks", "centre = centre_task:Centre")
    # Six pixels off, the boxes overlap by 10/22, and still hold the detections' centres.
    document = json.loads(toy.labels("a").read_text())
    for row in document["annotations"]:
        row["bbox"][0] += 6
    toy.labels("a").write_text(json.dumps(document))
    toy.configure(models=MODEL + gate("centre.recall"))
    assert "unknown metric `centre.recall`" in toy.cli("status").stdout
    assert "session_metrics_toy: plugin for tasks changed" in toy.cli("status", **plugin).stdout

    finished = toy.cli("run", **plugin)
    assert (finished.returncode, "0 inferred, 6 scored" in finished.stdout) == (0, True), finished.stdout
    assert (toy.metric("box.recall"), toy.metric("centre.recall"), toy.metric("centre.ap")) == (8 / 12, 1, 1)
    slices = toy.results()["models"]["toy"]["slices"]
    assert [slices["session=a"]["metrics"][f"{task}.recall"] for task in ("box", "centre")] == [0, 1]
    assert slices["label=cat"]["metrics"]["centre.ap"] == 1
    assert "centre.ap" in finished.stdout
    assert all(text in report(toy) for text in ("centre.<wbr>ap50", "<h3>Centres</h3>"))
    shown = shown_in_dagster(toy, "session_metrics_toy")
    assert shown["centre.ap"] == 1
    assert "centre_truths" in [column.name for column in shown["dagster/column_schema"].columns]
    assert "Nothing to remove" in toy.cli("prune", "--dry-run", **plugin).stdout


@pytest.mark.parametrize(
    ("registration", "message"),
    [
        (
            "counts = label_counts:Absent",
            "which label_counts 1.0 registers among the steps, cannot be loaded",
        ),
        ("annotations = label_counts:LabelCounts", "both register `annotations`"),
        (TOTALS, "The step `label_totals` depends on `label_counts`, which does not exist"),
    ],
)
def test_a_broken_plugin_is_named(toy, tmp_path, registration, message):
    toy.add_session("a")
    finished = toy.cli("status", **install(tmp_path / "site", "label_counts", "steps", registration))
    assert (finished.returncode, message in finished.stdout) == (2, True), finished.stdout


@pytest.mark.slow
def test_the_example_plugin_scores_nanodet(shared, tmp_path):
    root = Path(__file__).parents[2]
    source = shutil.copytree(root / "examples/nanodet", tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", source]
    assert run_command(pip, tmp_path).returncode == 0
    deal_photos(shared, tmp_path, 2)
    config = (root / "examples/nanodet/edgefirst-assets.toml").read_text()
    (tmp_path / "edgefirst-assets.toml").write_text(config.replace('"models/', f'"{shared}/models/'))
    assert "there is no decoder 'nanodet'" in run_command(["edgefirst-assets", "run"], tmp_path).stdout

    finished = run_command(STOCK_COMMAND, tmp_path, **on_path(tmp_path / "site"))
    assert finished.returncode == 0, finished.stdout
    assert read_results(tmp_path)["models"]["nanodet"]["metrics"]["box.ap"] == pytest.approx(
        0.2449, abs=0.005
    )
