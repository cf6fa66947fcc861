"""No command writes over an input, and what is published holds no secret and no path."""

import json
import re

import pytest

from edgefirst_assets.commands.freeze import freeze_set
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, Toy, cell_box, run_command

DEVICE = '[models.device]\npredictions = "device"\n'
FILE_WRITERS = {
    "errors": lambda out: ["errors", "--model", "toy", "--csv", out],
    "suspects": lambda out: ["suspects", "--csv", out],
    "profiles": lambda out: ["profiles", "--csv", out],
    "validator cache": lambda out: ["export", "validator-cache", out, "--model", "toy", "--validator", 6],
    "init": lambda out: ["init", "--config", out],
}
FOLDER_WRITERS = {
    "pick": lambda out: ["pick", out, "--count", 1, "--model", "toy"],
    "dataset": lambda out: ["export", "dataset", out],
    "calibration": lambda out: ["export", "calibration", out, "--count", 1, "--model", "toy"],
    "val": lambda out: ["val", "toy", "sessions/a", "--config", ".", "--out", out],
    "demo": lambda out: ["demo", out],
}
WRITERS = FILE_WRITERS | FOLDER_WRITERS


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Session `b` is a link to a folder elsewhere."""
    toy = Toy(tmp_path_factory.mktemp("outputs") / "project")
    (toy.folder / "device").mkdir()
    for name in "ab":
        toy.add_session(name)
        result = {"image_id": 0, "category_id": 0, "bbox": cell_box(0), "score": 0.9}
        (toy.folder / f"device/{name}.json").write_text(json.dumps([result]))
    toy.write_frame("raw", "f", {3: "cat"})
    (toy.folder / "device/raw.json").write_text("[]")
    (toy.sessions / "b").symlink_to((toy.sessions / "b").rename(toy.folder.parent / "elsewhere"))
    (toy.folder / "names.txt").write_text("cat\ndog\n")
    toy.configure(models=MODEL.replace('["cat", "dog"]', '"names.txt"') + DEVICE)
    freeze_set(toy.project(), "release", ["a"], force=False)
    toy.run_steps()
    return toy


def inputs_of(toy):
    (kept,) = (toy.store / "history").glob("*/run.json")
    files = [toy.labels("a"), toy.labels("b"), toy.labels("b").resolve(), toy.config, kept]
    files += [toy.folder / name for name in ("device/a.json", "toy.onnx", "names.txt", "sets/release.json")]
    folders = {path.parent for path in files} - {toy.folder}
    return [*files, *folders, *(each / name for each in folders for name in ("new", "new.db", "new.toml"))]


def contents(toy):
    skipped = [toy.store / name for name in ("memo", "locks")]
    paths = [each for each in toy.folder.parent.rglob("*") if not any(map(each.is_relative_to, skipped))]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_command_writes_to_an_input(project, command, monkeypatch, tmp_path, writer):
    monkeypatch.chdir(project.folder)
    before = contents(project)
    for number, target in enumerate(inputs_of(project)):
        (link := tmp_path / f"{number}{target.suffix}").symlink_to(target)
        for out in (target, link):
            code, said = command(*WRITERS[writer](out))
            assert (code, bool(re.search("no command changes|exists already", " ".join(said.split())))) == (
                2,
                True,
            ), said
    assert contents(project) == before


@pytest.mark.parametrize("writer", ["errors", "suspects", "profiles", "validator cache"])
def test_a_command_replaces_only_a_file_of_its_own_kind(project, command, monkeypatch, tmp_path, writer):
    monkeypatch.chdir(project.folder)
    arguments = WRITERS[writer](out := tmp_path / "out.db")
    assert [command(*arguments)[0], command(*arguments)[0]] == [0, 0]
    out.write_text("session,outcome,my notes\n")
    assert (command(*arguments)[0], out.read_text()) == (2, "session,outcome,my notes\n")


def test_val_replaces_only_its_own_results(project, command, monkeypatch, tmp_path):
    monkeypatch.chdir(project.folder)
    arguments = WRITERS["val"](tmp_path)
    assert [command(*arguments)[0], command(*arguments)[0]] == [0, 0]
    (tmp_path / "metrics.json").write_text('{"mine": 1}')
    assert (command(*arguments)[0], (tmp_path / "metrics.json").read_text()) == (2, '{"mine": 1}')


def test_a_store_that_links_into_a_session_is_refused(toy, command, tmp_path):
    toy.add_session("a")
    (toy.sessions / "a").symlink_to(real := (toy.sessions / "a").rename(tmp_path / "elsewhere"))
    toy.store.symlink_to(real)
    before = sorted(real.rglob("*"))
    code, said = command("run", "--config", toy.config)
    assert (code, "`store`" in said, sorted(real.rglob("*"))) == (2, True, before)


def test_published_files_hold_no_absolute_path(toy, tmp_path):
    for name in "ab":
        toy.add_session(name)
    toy.labels("b").write_text("{")
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/bad.onnx").write_text("not a model")
    toy.configure(models=MODEL + f'[models.bad]\npath = "{tmp_path}/outside/bad.onnx"\n' + DEVICE)
    toy.run_steps()
    published = {path.name: path.read_bytes() for path in toy.store.glob("validation_metrics/*")}
    assert b"sessions/b/labels.json" in published["metrics.json"] and b"bad.onnx" in published["metrics.json"]
    assert [name for name, content in published.items() if str(tmp_path).encode() in content] == []


@pytest.mark.slow
def test_a_runners_secret_is_in_no_output(toy):
    toy.add_session("a")
    # It fails as sshpass or ssh might, repeating what it was given.
    (toy.folder / "connect").write_text('echo "bad password $SSHPASS" >&2')
    runner = ["env", "SSHPASS=hunter2-planted", "sh", "connect"]
    toy.configure(models=f"{MODEL}runner = {json.dumps(runner)}")
    printed = [
        toy.cli(*each).stdout
        for each in (["run"], ["status", "--json"], ["inspect", "toy", "--json"], ["inspect", "toy"])
    ]
    printed.append(run_command(STOCK_COMMAND, toy.folder, DAGSTER_HOME=str(toy.store / "dagster")).stdout)
    toy.configure(models=f"{MODEL}runner = {json.dumps([*runner, 5])}")
    printed.append(toy.cli("run").stdout)
    assert "bad password" in printed[0] and "runner" in printed[-1]
    assert "hunter2" not in "".join(printed)
    assert [path for path in toy.store.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


@pytest.mark.slow
def test_dagster_home_may_be_relative_and_new(toy):
    toy.add_session("a")
    assert toy.cli("run", DAGSTER_HOME="homes/new").returncode == 0
    assert (toy.folder / "homes/new/dagster.yaml").is_file()
    refused = toy.cli("run", DAGSTER_HOME="toy.onnx")
    assert (refused.returncode, "DAGSTER_HOME" in refused.stdout, "Traceback" in refused.stdout) == (
        2,
        True,
        False,
    )
