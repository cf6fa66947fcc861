"""`val`, `--config`, and the manual's examples."""

import json
import subprocess
import sys

import polars as pl
import pytest
import typer

import edgefirst_assets as ea
from edgefirst_assets.cli.app import app
from edgefirst_assets_tests.cache.documented import examples
from edgefirst_assets_tests.toy import BLIND, MODEL, gate

WITHOUT_DAGSTER = """
import sys
sys.modules["dagster"] = None
from edgefirst_assets.cli import main
main()
"""


def test_val_needs_no_dagster_and_leaves_only_what_was_asked_for(toy, tmp_path):
    toy.add_session("a")
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    before = set(tmp_path.rglob("*"))
    arguments = ["val", "project/toy.onnx", "project/sessions/a", "--labels", "names.txt", "--out", "out"]
    arguments += ["--setting", "decoder=yolo", "--setting", "threshold=0.5"]
    finished = subprocess.run(
        [sys.executable, "-c", WITHOUT_DAGSTER, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert (finished.returncode, "1.0000" in finished.stdout) == (0, True), finished.stderr
    assert {path.name for path in set(tmp_path.rglob("*")) - before} == {"out", "metrics.json", "report.html"}
    assert json.loads((tmp_path / "out/metrics.json").read_text())["models"]["toy"]["metrics"]["box.ap"] == 1


def test_val_explains_what_it_cannot_score(toy, command):
    toy.add_session("a")
    data, named = toy.sessions / "a", ["--config", toy.config]
    assert json.loads(command("val", "toy", data, *named, "--json")[1])["metrics"]["toy"]["box.ap"] == 1
    for arguments, code, said in [
        ([toy.folder / "toy.onnx", data], 2, "class names"),
        (["absent.onnx", data], 2, "absent.onnx does not exist"),
        (["toy", toy.folder / "absent", *named], 2, "not a folder"),
        (["toy", data, *named, "--setting", "fitt=pad"], 2, "Did you mean `fit`?"),
        (["toy", data, *named, "--setting", 'labels=["dog", "cat"]'], 0, "`inspect` needs a project"),
        (["toy", data, *named, "--out", data / "out"], 2, "no command changes"),
    ]:
        ended, printed = command("val", *arguments)
        assert (ended, said in printed) == (code, True), printed
    toy.labels("a").unlink()
    assert command("val", "toy", data, *named)[0] == 3


def test_every_command_takes_a_config_and_none_takes_a_wrong_one_for_no_gate(toy, command, tmp_path):
    top = typer.main.get_command(app).commands
    for each in [*top.values(), *top["export"].commands.values()]:
        assert each is top["export"] or any("--config" in parameter.opts for parameter in each.params), (
            each.name
        )
    assert [command("run", "--config", path)[0] for path in (tmp_path, tmp_path / "absent.toml")] == [2, 2]
    assert command("init", "--config", tmp_path / "new/own.toml")[0] == 0
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"own.toml", "sessions"}


@pytest.mark.usefixtures("no_report")
def test_the_examples_of_the_manual_run(rivals, monkeypatch):
    models = MODEL.replace("models.toy", "models.fielded") + BLIND.replace("models.blind", "models.candidate")
    rivals.configure(models=models + gate("candidate", "fielded"))
    rivals.run_steps()
    monkeypatch.chdir(rivals.folder)
    names, code_blocks = {}, examples("results.md", with_torch=False)
    for block in code_blocks:
        exec(block, names)
    assert len(code_blocks) == 4


def boxes(*rows):
    return pl.DataFrame({"name": "a", "label": "dog", "box": list(rows)})


@pytest.mark.parametrize(
    ("box_format", "rows"),
    [
        ("xywh", [[10, 10, 20, 20], [30, 40, 50, 60]]),
        ("xyxy", [[10, 10, 30, 30], [30, 40, 80, 100]]),
        ("cxcywh", [[20, 20, 20, 20], [55, 70, 50, 60]]),
    ],
)
def test_evaluate_reads_each_box_format(box_format, rows):
    scored = ea.evaluate(boxes(*rows), boxes(*rows).with_columns(score=0.9), box_format=box_format)
    assert scored.objects()["box"].to_list() == [[10, 10, 20, 20], [30, 40, 50, 60]]


@pytest.mark.parametrize(
    ("box_format", "rows", "said"),
    [
        (None, [[10, 10, 30, 30], [30, 40, 80, 100]], 'look like corners.*box_format="xyxy"'),
        ("xyxy", [[50, 50, 10, 10]], 'not corners.*box_format="xywh"'),
        ("ltrb", [[1, 1, 5, 5]], "xywh, xyxy, cxcywh"),
    ],
)
def test_evaluate_refuses_boxes_that_look_like_another_format(box_format, rows, said):
    with pytest.raises(ea.EdgeFirstError, match=said):
        ea.evaluate(boxes(*rows), boxes(*rows).with_columns(score=0.9), box_format=box_format)
