"""Random tracks, scored here and by TrackEval itself."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.shapes.sequences import random_sequence, write_sequence
from edgefirst_assets_tests.toy import Toy

pytestmark = pytest.mark.interop
PYTHON = Path(__file__).parents[2] / ".venv-trackeval/bin/python"
NAMES = {
    name: name.lower()
    for name in ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA", "MOTA", "IDF1")
}
NAMES["IDSW"] = "id_switches"


def test_random_tracks_score_as_in_trackeval(tmp_path, no_report):
    if not PYTHON.exists():
        unavailable("TrackEval is not installed: run scripts/install_interop.sh")
    project, rng = Toy(tmp_path, models='[models.m]\npredictions = "m"\n'), np.random.default_rng(20)
    (tmp_path / "m").mkdir()
    for number in range(40):
        length = int(rng.integers(5, 40))
        labels, results = random_sequence(rng, length)
        write_sequence(project.sessions / f"s{number}", labels, length)
        (tmp_path / f"m/s{number}.txt").write_text(results if number else "")
    model = project.run_steps()["models"]["m"]
    command = [PYTHON, Path(__file__).with_name("trackeval_scores.py"), tmp_path]
    references = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert len(references) == 41 and references["COMBINED_SEQ"]["IDSW"] > 100
    for name, reference in references.items():
        metrics = (model if name == "COMBINED_SEQ" else model["slices"][f"session={name}"])["metrics"]
        ours = {key: metrics[f"track.{own}"] for key, own in NAMES.items()}
        assert ours == pytest.approx({key: reference[key] for key in NAMES}, abs=1e-9), name
