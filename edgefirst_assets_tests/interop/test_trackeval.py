"""Random tracks, scored here and by TrackEval itself."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.deployed.test_tracker import TRACKED, VIDEOS, tracked_directly
from edgefirst_assets_tests.deployed.walks import IMPORTED, add_video
from edgefirst_assets_tests.shapes.sequences import random_sequence, write_sequence
from edgefirst_assets_tests.toy import Toy

pytestmark = pytest.mark.interop
PYTHON = Path(__file__).parents[2] / ".venv-trackeval/bin/python"
NAMES = {
    name: name.lower()
    for name in ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA", "MOTA", "IDF1")
}
NAMES["IDSW"] = "id_switches"


def trackeval_scores(folder, benchmark, *sessions):
    command = [PYTHON, Path(__file__).with_name("trackeval_scores.py"), folder, benchmark, *sessions]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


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
    references = trackeval_scores(tmp_path, "MOT17")
    assert len(references) == 41 and references["COMBINED_SEQ"]["IDSW"] > 100
    for name, reference in references.items():
        metrics = (model if name == "COMBINED_SEQ" else model["slices"][f"session={name}"])["metrics"]
        ours = {key: metrics[f"track.{own}"] for key, own in NAMES.items()}
        assert ours == pytest.approx({key: reference[key] for key in NAMES}, abs=1e-9), name


def test_our_tracker_on_the_reference_videos_scores_as_the_librarys_does_in_trackeval(
    tmp_path, shared, no_report
):
    if not PYTHON.exists():
        unavailable("TrackEval is not installed: run scripts/install_interop.sh")
    project = Toy(tmp_path, models=IMPORTED + TRACKED)
    for name in VIDEOS:
        add_video(project, shared, name)
    model = project.run_steps()["models"]["tracked"]
    for name in VIDEOS:
        (tmp_path / f"m/{name}.txt").unlink()
        rows = tracked_directly(shared, name)
        np.savetxt(tmp_path / f"m/{name}.txt", np.column_stack([rows, np.ones(len(rows))]), "%.10g", ",")
    references = trackeval_scores(tmp_path, "MOT15") | {
        "MOT16-09": trackeval_scores(tmp_path, "MOT16", "MOT16-09")["MOT16-09"]
    }
    for name in VIDEOS:
        ours = {
            key: model["slices"][f"session={name}"]["metrics"][f"track.{own}"] for key, own in NAMES.items()
        }
        assert ours == pytest.approx({key: references[name][key] for key in NAMES}, abs=1e-6), name
