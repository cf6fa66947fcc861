"""Every distinct result is kept."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import edgefirst_assets as ea
from edgefirst_assets_tests.toy import BLIND, MODEL, TWIN, environment, gate, write_detector

KILLED = """
import os, signal, sys
from pathlib import Path
from edgefirst_assets_tests.toy import Toy

def kill(event, arguments, count=[0]):
    if event == "os.rename" and "history" in str(arguments[1]):
        count[0] += 1
        if count[0] == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
toy = Toy.__new__(Toy)
toy.folder, toy.config = Path.cwd(), Path("edgefirst-assets.toml")
toy.run_steps()
"""


def verdicts(toy):
    return ea.history(toy.folder)["verdict"].to_list()


@pytest.mark.slow
def test_a_ship_outlives_its_model_and_a_prune(rivals, command):
    rivals.run_steps()
    report = (rivals.store / "validation_metrics/report.html").read_bytes()
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    rivals.run_steps()
    shutil.rmtree(rivals.sessions / "a")
    assert "Removed" in command("prune", "--yes", "--config", rivals.config)[1]
    first, second = json.loads(command("history", "--json", "--config", rivals.config)[1])
    assert (first["verdict"], second["verdict"]) == ("ship", "block")
    assert {key for key in first["hashes"] if first["hashes"][key] != second["hashes"][key]} == {"candidate"}
    assert first["id"] in command("history", "--config", rivals.config)[1]
    assert first["id"].encode() in (rivals.store / "validation_metrics/report.html").read_bytes()
    shipped = ea.open_results(rivals.folder, run=first["id"][:6])
    assert (shipped.verdict, shipped.report.read_bytes()) == ("ship", report)
    assert shipped.metrics.filter(model="twin", slice="all", metric="box.recall")["value"].item() == 1
    assert shipped.objects("toy", session="b").height == 12
    with pytest.raises(ea.EdgeFirstError, match="no longer in the store"):
        shipped.objects("twin", session="b")
    command("prune", "--yes", "--keep-history", 0, "--config", rivals.config)
    assert verdicts(rivals) == ["block"]


def test_the_same_result_is_kept_once(rivals, no_report):
    rivals.run_steps()
    kept = ea.history(rivals.folder)
    rivals.run_steps()
    for folder in ("validation_metrics", "session_metrics", "predictions", "memo"):
        shutil.rmtree(rivals.store / folder)
    rivals.run_steps()
    assert kept.height == 1 and ea.history(rivals.folder).equals(kept)
    assert ea.open_results(rivals.folder).objects().height == 36


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "warns"), [("sequential = false", True), ("", False)])
def test_asking_again_with_more_sessions_warns(rivals, no_report, setting, warns):
    rivals.configure(models=MODEL + TWIN + gate("twin", more=setting))
    assert "judged before" not in str(rivals.run_steps()["warnings"])
    rivals.add_session("d")
    assert ("judged before on fewer sessions (3, and now 4)" in str(rivals.run_steps()["warnings"])) == warns


@pytest.mark.slow
def test_several_candidates_are_ranked_and_ship_only_together(rivals, command):
    assert "candidates" not in rivals.run_steps()["gate"]
    rivals.configure(models=MODEL + TWIN + BLIND + gate(["blind", "twin"]))
    judged = rivals.run_steps()["gate"]
    assert judged["verdict"] == "block"
    assert list(ea.open_results(rivals.folder).verdicts.items()) == [("twin", "ship"), ("blind", "block")]
    assert "1 of 2 candidates may ship" in (rivals.store / "validation_metrics/summary.md").read_text()
    assert json.loads(command("status", "--json", "--config", rivals.config)[1])["outcome"] == "block"
    write_detector(rivals.folder / "blind.onnx")
    assert rivals.run_steps()["gate"]["verdict"] == "ship"
    (rivals.folder / "blind.onnx").write_text("not a model")
    assert rivals.run_steps()["gate"]["verdict"] == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("rename", [1, 2])
def test_a_kill_while_a_result_is_being_kept(rivals, rename):
    rivals.run_steps()
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    killed = subprocess.run([sys.executable, "-c", KILLED, str(rename)], cwd=rivals.folder, env=environment())
    assert killed.returncode == -9
    assert [ea.open_results(rivals.folder, run=each).verdict for each in ea.history(rivals.folder)["id"]] in (
        ["ship"],
        ["ship", "block"],
    )
    rivals.run_steps()
    assert verdicts(rivals) == ["ship", "block"]
    assert ea.history(rivals.folder)["report"].null_count() == 0
    assert not list((rivals.store / "history").rglob(".*"))


@pytest.mark.slow
def test_two_runs_at_once_keep_one_result(rivals):
    rivals.run_steps()
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    with ThreadPoolExecutor() as pool:
        assert [run.returncode for run in pool.map(rivals.cli, ["run"] * 2)] == [1, 1]
    assert verdicts(rivals) == ["ship", "block"]
    assert ea.history(rivals.folder)["report"].null_count() == 0
