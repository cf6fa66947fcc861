import shutil
import socket
import tomllib

import pytest

from edgefirst_assets.config import Config
from edgefirst_assets_tests.toy import MODEL, read_results, run_command, write_detector

BLIND = MODEL.replace("models.toy", "models.blind").replace("toy.onnx", "blind.onnx")
RULE = 'rules = [{ metric = "box.ap", max_drop = 0.01 }]'


def test_init_writes_a_config_whose_examples_are_valid_and_never_overwrites(tmp_path):
    assert run_command(["edgefirst-assets", "init"], tmp_path).returncode == 0
    text = (tmp_path / "edgefirst-assets.toml").read_text()
    examples = [
        line[2:] for line in text.splitlines() if line.startswith("# [") or (" = " in line and line[0] == "#")
    ]
    assert Config.model_validate(tomllib.loads("\n".join(examples))).gate.candidate == "candidate"
    again = run_command(["edgefirst-assets", "init"], tmp_path)
    assert (again.returncode, "exists already" in again.stdout) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scope", "candidate", "baseline", "exit_code", "word"),
    [
        ("recorded", "toy", "blind", 0, "SHIP"),
        ("field", "blind", "toy", 1, "BLOCK"),
        ("field", "toy", "blind", 3, "INCONCLUSIVE"),
    ],
)
def test_run_exits_with_the_verdict(toy, scope, candidate, baseline, exit_code, word):
    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    gate = f'[gate]\ncandidate = "{candidate}"\nbaseline = "{baseline}"\nscope = "{scope}"\n{RULE}'
    toy.configure(models=MODEL + BLIND + gate)
    for name in "abc":
        toy.add_session(name)
    toy.run_steps()
    finished = toy.cli("run")
    assert (finished.returncode, f"\n{word}: " in finished.stdout) == (exit_code, True), finished.stdout
    assert ("diagnose blind toy" in finished.stdout) == (word == "BLOCK")


def test_status_tells_of_an_unusable_model_before_any_work(toy):
    toy.add_session("a")
    toy.configure(models=MODEL.replace('labels = ["cat", "dog"]', ""))
    assert toy.cli("status").stdout.count("holds no class names") == 1


@pytest.mark.slow
def test_a_broken_session_and_model_get_one_message_each_and_no_traceback(toy):
    toy.add_session("[bold]good")
    toy.add_session("broken")
    toy.labels("broken").write_text("{")
    (toy.folder / "blind.onnx").write_text("not a model")
    toy.configure(models=MODEL + BLIND)
    finished = toy.cli("run")
    assert finished.returncode == 3
    lines = finished.stdout.splitlines()
    assert [sum(text in line for line in lines) for text in ("labels.json", "blind.onnx", "Traceback")] == [
        1,
        1,
        0,
    ]
    assert "[bold]good" in finished.stdout
    assert toy.metric("box.ap") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('sessions = "absent"', "absent"),
        ("stor = 1", "Did you mean `store`?"),
        ('classes = "no.txt"', "no.txt"),
    ],
)
def test_a_bad_config_exits_2_with_one_line(toy, settings, message):
    toy.add_session("a")
    toy.configure(settings)
    finished = toy.cli("run")
    (line,) = finished.stdout.splitlines()
    assert (finished.returncode, message in line) == (2, True)


def test_status_says_what_is_stale_and_why_without_doing_the_work(toy):
    scenes = toy.add_session("a")
    toy.add_session("b")
    toy.write_frame("b", "unlisted", {})
    toy.run_steps()
    assert "validation_metrics is current" in toy.cli("status").stdout
    toy.write_labels("a", scenes | {"f000": {}})
    before, report = toy.files(), toy.cli("status").stdout
    assert "Session a is stale: annotations: labels changed." in report
    assert "unlisted.png" in report
    assert "validation_metrics is stale" in report
    assert toy.files() == before


def test_prune_lists_then_removes_and_leaves_the_rest_current(toy):
    toy.add_session("a")
    toy.add_session("b")
    toy.run_steps()
    shutil.rmtree(toy.sessions / "b")
    before, sources = toy.files(), sorted(toy.sessions.rglob("*"))
    assert "store/annotations/b.arrow" in toy.cli("prune", "--dry-run").stdout
    assert toy.files() == before
    assert "Removed 6 files" in toy.cli("prune").stdout
    assert toy.files() == {name: identity for name, identity in before.items() if "/b." not in name}
    assert (sorted(toy.sessions.rglob("*")), toy.states()) == (sources, {"a": "current"})


def test_inspect_takes_a_name_or_a_file_and_leaves_no_store(toy):
    by_name, by_file = toy.cli("inspect", "toy"), toy.cli("inspect", "toy.onnx")
    assert (by_name.returncode, by_name.stdout) == (0, by_file.stdout)
    assert "[models.toy]" in by_name.stdout
    assert not toy.store.exists()


def test_an_export_into_the_sessions_folder_is_refused(toy):
    toy.add_session("a")
    finished = toy.cli("export", "dataset", "sessions/out")
    assert (finished.returncode, list(toy.sessions.iterdir())) == (2, [toy.sessions / "a"])


def test_a_validator_cache_leaves_unlabelled_sessions_out(toy):
    toy.add_session("a")
    toy.write_frame("unlabelled", "f000", {})
    finished = toy.cli("export", "validator-cache", "--model", "toy", "--validator", "6", "out.db")
    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (0, "Wrote 2 frames to out.db")


@pytest.mark.slow
def test_the_demo_ships_its_int8_model(tmp_path):
    finished = run_command(["edgefirst-assets", "demo", "here"], tmp_path)
    results = read_results(tmp_path / "here")
    assert (finished.returncode, results["gate"]["verdict"], len(results["sessions"])) == (0, "ship", 7)
    assert all(0.3 < model["metrics"]["box.ap"] < 1 for model in results["models"].values())


def test_ui_refuses_a_port_that_is_taken(toy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        finished = toy.cli("ui", "--port", str(taken.getsockname()[1]))
    assert (finished.returncode, "The Dagster web UI cannot listen on port" in finished.stdout) == (2, True)
