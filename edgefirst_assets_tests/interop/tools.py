"""Run our command, and the tools that scripts/install_interop.sh installs."""

import re
import subprocess
import sys
from pathlib import Path

from edgefirst_assets_tests.conftest import unavailable

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def installed(venv, program):
    path = ROOT / f".venv-{venv}" / "bin" / program
    if not path.exists():
        unavailable(f"{path} is missing: run scripts/install_interop.sh")
    return path


def edgefirst_assets(*arguments, cwd):
    return run(Path(sys.executable).with_name("edgefirst-assets"), *arguments, cwd=cwd)


def validator_figures(version, model, dataset, *options, cwd):
    """What the validator prints, by row name. Boxes come first in a list, then masks."""
    program = installed(f"validator{version}", "edgefirst-validator")
    printed = run(program, model, dataset, "-e", "cpu", "-w", "0", *options, cwd=cwd)
    rows = {"truths": r"Ground Truths: ", "predictions": r"Predictions: "}
    rows |= {"map50": r"mAP@0\.5 +\| +", "map": r"mAP@0\.5-0\.95 +\| +"}
    rows |= {"precision": r"Mean Precision +\| +", "recall": r"Mean Recall +\| +"}
    return {name: list(map(float, re.findall(rf"{row}([\d.]+)", printed))) for name, row in rows.items()}
