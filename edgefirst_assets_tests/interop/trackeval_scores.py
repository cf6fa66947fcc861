"""Run in TrackEval's environment: print its scores for a project's sessions and the results in `m`."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import trackeval

folder, benchmark, sessions = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
with contextlib.redirect_stdout(sys.stderr):
    dataset = trackeval.datasets.MotChallenge2DBox(
        {"GT_FOLDER": str(folder / "sessions"), "TRACKERS_FOLDER": str(folder), "TRACKERS_TO_EVAL": ["m"]}
        | {"SEQ_INFO": dict.fromkeys(sessions or (each.name for each in (folder / "sessions").iterdir()))}
        | {"BENCHMARK": benchmark, "SKIP_SPLIT_FOL": True, "TRACKER_SUB_FOLDER": ""}
    )
    quiet = dict.fromkeys(("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"), False)
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    scores, _ = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None}).evaluate([dataset], metrics)
means = {
    sequence: {
        name: float(np.mean(value)) for part in each["pedestrian"].values() for name, value in part.items()
    }
    for sequence, each in scores["MotChallenge2DBox"]["m"].items()
}
print(json.dumps(means))
