import json
import sys

import pytest

from edgefirst_assets.cli import main
from edgefirst_assets_tests.toy import MODEL, write_detector

BLIND = MODEL.replace("models.toy", "models.blind").replace("toy.onnx", "blind.onnx")
TWIN = MODEL.replace("models.toy", "models.twin").replace("toy.onnx", "twin.onnx")


def gate(candidate, baseline="toy", more=""):
    rules = 'rules = [{ metric = "box.recall", max_drop = 0.3 }]'
    return f'[gate]\ncandidate = {json.dumps(candidate)}\nbaseline = "{baseline}"\n{more}\n{rules}\n'


@pytest.fixture
def rivals(toy):
    """Three sessions, on which `twin` ships against `toy`. `blind` sees no dogs."""
    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    write_detector(toy.folder / "twin.onnx")
    for name in "abc":
        toy.add_session(name, frames=6)
    toy.configure(models=MODEL + TWIN + gate("twin"))
    return toy


@pytest.fixture
def command(monkeypatch, capsys):
    """A command in this process. Returns its exit code and all that it printed."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgefirst-assets", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        return ending.value.code or 0, printed.out + (printed.err if ending.value.code else "")

    return call
