"""Run a project from Python."""

import contextlib
import warnings
from pathlib import Path

from edgefirst_assets.config import config_in
from edgefirst_assets.pipeline.invalidation import stashing_results
from edgefirst_assets.pipeline.notices import announce_verdict
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import run_project
from edgefirst_assets.pipeline.workers import WorkerPool
from edgefirst_assets.results.opening import open_results
from edgefirst_assets.results.results import Results


def run(project: Path | str = ".") -> Results:
    """Run the pipeline, as `edgefirst-assets run` does but without Dagster, and return its results.

    `project` is a folder or a config file. A failed session or a blocked model is reported in the results and
    does not raise. A mistake in the config raises ConfigError.
    """
    path = config_in(project)
    with stashing_results(path), contextlib.closing(WorkerPool()) as workers:
        run_project(Project(path), workers.run)
    if fault := announce_verdict(path):
        warnings.warn(fault, stacklevel=2)
    return open_results(path)
