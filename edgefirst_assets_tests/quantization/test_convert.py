"""`convert`: small scripts that behave and misbehave, and onnx2tf."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from edgefirst_assets.demo.project import create_demo
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.processes import wait_for
from edgefirst_assets_tests.quantization.conftest import INT8, made_file, rebuilt
from edgefirst_assets_tests.test_docs import ROOT, blocks
from edgefirst_assets_tests.toy import MODEL, read_results, run_command

pytestmark = pytest.mark.usefixtures("no_report")

START = "import pathlib, shutil, sys\nsource, target, *more = sys.argv[1:]\nopen('calls', 'a').write('x')\n"
COPY = "shutil.move(source, target)"


def convert_with(toy, script, *more, options="", models=MODEL, source="toy"):
    (toy.folder / "convert.py").write_text(START + script)
    command = json.dumps([sys.executable, "convert.py", "{source}", "{target}", *more])
    table = (
        f'[models.npu]\nfrom = "{source}"\nconvert = {{ command = {command}, suffix = ".onnx"{options} }}\n'
    )
    toy.configure(models=models + table)


def calls(toy):
    return len((toy.folder / "calls").read_text())


def test_a_converter_gets_copies_and_plain_words_and_runs_only_when_its_inputs_change(workshop, command):
    check = "assert more[1] == '$(touch x); *' and len(list(pathlib.Path(more[0][3:]).glob('*.npy'))) == 32\n"
    words, source = ("-c={calibration}", "$(touch x); *"), (workshop.folder / "toy.onnx").read_bytes()
    convert_with(workshop, check + COPY, *words)
    assert command("status", "--config", workshop.config)[0] == 0 and not (workshop.folder / "calls").exists()
    assert workshop.run_steps()["complete"] and workshop.metric("box.ap", "npu") == 1
    assert (
        (workshop.folder / "toy.onnx").read_bytes() == source == made_file(workshop, "npu.onnx").read_bytes()
    )
    workshop.add_session("b")
    workshop.run_steps()
    assert calls(workshop) == 1

    before = workshop.files()
    convert_with(workshop, check + COPY + "  # edited", *words)
    workshop.run_steps()
    assert calls(workshop) == 2 and "predictions/npu" not in rebuilt(workshop, before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("print('x\\n' * 99, more[0]); sys.exit('no such op')", "failed with exit code 1"),
        ("", "wrote no file at {target}"),
        ("open(target, 'w').write('junk')", "the converter's file cannot be read"),
        (f"{COPY}; open('convert.py', 'a').write(' ')", "converter's files changed"),
    ],
)
def test_a_failure_is_tried_once_and_keeps_the_earlier_model(toy, script, said):
    toy.add_session("a")
    convert_with(toy, COPY)
    assert toy.run_steps()["models"]["npu"]["frames"] == 2
    earlier = made_file(toy, "npu.onnx").read_bytes()
    convert_with(toy, script, "--key=hunter2")
    finished = toy.cli("run")
    assert (finished.returncode, calls(toy)) == (3, 2), finished.stdout
    assert made_file(toy, "npu.onnx").read_bytes() == earlier
    assert said in finished.stdout and "hunter2" not in finished.stdout + json.dumps(toy.results())
    assert ("no such op" in finished.stdout) == ("exit code" in said)


@pytest.mark.slow
def test_a_converter_that_hangs_is_ended_with_its_children(toy):
    toy.add_session("a")
    child = "child = subprocess.Popen(['sleep', '600']); open('pid', 'w').write(str(child.pid)); child.wait()"
    convert_with(toy, f"import subprocess; {child}", options=", timeout_seconds = 2")
    assert "did not finish within 2 seconds" in " ".join(toy.run_steps()["incomplete"])
    pid = int((toy.folder / "pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", "its end", 10)


@pytest.mark.slow
def test_a_quantised_model_is_converted_in_the_same_run(workshop):
    convert_with(workshop, COPY, models=MODEL + INT8, source="int8")
    assert workshop.run_steps()["complete"]
    assert made_file(workshop, "npu.onnx").read_bytes() == made_file(workshop).read_bytes()


@pytest.mark.interop
def test_the_manuals_example_with_onnx2tf(tmp_path):
    python, page = (
        Path(__file__).parents[2] / ".venv-onnx2tf/bin/python",
        ROOT / "docs/guides/quantization.md",
    )
    if not python.exists():
        unavailable("onnx2tf is not installed. Run scripts/install_interop.sh")
    config = create_demo(tmp_path)
    (tmp_path / "to_tflite.py").write_text(blocks(page, "python")[0])
    table = next(text for text in blocks(page, "toml") if "convert" in text)
    config.write_text(
        table.replace("models/float", "models/street_float").replace("converter/bin/python", str(python))
    )
    finished = run_command(["edgefirst-assets", "run"], tmp_path)
    assert finished.returncode == 0, finished.stdout
    exact, converted = (each["metrics"]["box.ap50"] for each in read_results(tmp_path)["models"].values())
    assert converted == pytest.approx(exact, abs=0.05)
    assert " int8 " in run_command(["edgefirst-assets", "inspect", "npu"], tmp_path).stdout
