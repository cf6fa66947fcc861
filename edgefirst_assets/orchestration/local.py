"""Run the pipeline, or its web UI, on the Dagster instance that our own commands use."""

import contextlib
import os
import sqlite3
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import dagster as dg

from edgefirst_assets.config import CONFIG_VARIABLE
from edgefirst_assets.errors import ConfigError, DiskError, EdgeFirstError
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.orchestration.metadata import NOTICE_FAULT, conclusion_of, rows_of
from edgefirst_assets.orchestration.names import VALIDATION_JOB, Names
from edgefirst_assets.orchestration.resources import INPUT_ERROR
from edgefirst_assets.orchestration.runs import execute_here, location_for
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.names import SYNCED_SESSIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import Store, publish_bytes

_INSTANCE_SETTINGS = b"""\
telemetry:
  enabled: false
nux:  # a sign-up dialog that would cover the first page
  enabled: false
compute_logs:  # the steps print nothing, and capturing starts four more processes for each run
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
concurrency:  # each session's run spreads its frames over all cores
  runs:
    max_concurrent_runs: 2
"""


def run_pipeline(project: Project) -> tuple[Conclusion, dict[str, int], list[dict[str, Any]]]:
    """Run `validate_sessions`. Return its conclusion, its work counts and a row for each session.

    A failed check is reported in the conclusion. If the verdict is not materialised, this raises.
    """
    project.store.mark()
    with _explaining_disk_faults(project.store), _instance(project) as instance:
        job = build_definitions(project.config_path).resolve_job_def(
            Names(project.config.name).of(VALIDATION_JOB)
        )
        result = execute_here(instance, job, location_for(project.store))
        events = result.get_asset_materialization_events()
        made = {event.materialization.asset_key.path[-1]: event.materialization for event in events}
        if VALIDATION_METRICS not in made:
            _raise_first_failure(result)
    counts = {name: entry.value for name, entry in made[SYNCED_SESSIONS].metadata.items()}
    work = {name: value for name, value in counts.items() if isinstance(value, int)}
    conclusion, checks = conclusion_of(made[VALIDATION_METRICS]), result.get_asset_check_evaluations()
    faults = [str(each.metadata[NOTICE_FAULT].value) for each in checks if NOTICE_FAULT in each.metadata]
    conclusion = replace(conclusion, warnings=[*conclusion.warnings, *faults])
    return conclusion, work, rows_of(made[SYNCED_SESSIONS].metadata["sessions"])


def open_ui(project: Project, port: int) -> NoReturn:
    """Replace this process with `dagster dev`, listening on loopback."""
    _instance(project).dispose()
    if project.config_path.exists():
        os.environ[CONFIG_VARIABLE] = str(project.config_path)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    command = ["dev", "-m", "edgefirst_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    sys.stdout.flush()
    # The warning recommends `dg dev`, which is another package, and the user did not choose this command.
    no_notice = ["-W", "ignore:Function `dev_command` is superseded"]
    os.execv(sys.executable, [sys.executable, *no_notice, "-m", "dagster", *command])


def _instance(project: Project) -> dg.DagsterInstance:
    """Return the instance in DAGSTER_HOME, or else one in the store."""
    with project.store.named_lock("instance"):  # two first runs would both create its tables
        named = os.environ.get("DAGSTER_HOME")
        home = Path(os.path.expanduser(named)).absolute() if named else project.store.dagster_home  # noqa: PTH111
        settings = home / "dagster.yaml"
        try:
            # The user's own folder may lack dagster.yaml on purpose.
            if not (home if named else settings).exists():
                if named:
                    check_output(home, project.config_path)
                publish_bytes(settings, _INSTANCE_SETTINGS)
            home.mkdir(exist_ok=True)
        except OSError as error:
            if not named:
                raise
            raise ConfigError(
                f"DAGSTER_HOME cannot be {home}: {error.strerror}. Correct or unset it."
            ) from None
        os.environ["DAGSTER_HOME"] = str(home)
        return dg.DagsterInstance.get()


def _raise_first_failure(result: dg.JobExecutionResult) -> NoReturn:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and INPUT_ERROR in failure.user_failure_data.metadata:
            is_disk = failure.user_failure_data.metadata[INPUT_ERROR].value == DiskError.__name__
            raise (DiskError if is_disk else EdgeFirstError)(failure.user_failure_data.description)
        if failure.error and failure.error.cls_name in (
            "KeyboardInterrupt",
            "DagsterExecutionInterruptedError",
        ):
            break
        if any(each.cls_name == "OperationalError" for each in _causes(failure.error)):
            raise sqlite3.OperationalError("its database refused a write")
        raise RuntimeError(failure.error_display_string)
    raise KeyboardInterrupt


def _causes(error: Any) -> Iterator[Any]:
    """Yield Dagster's record of an error, and the records of what caused it."""
    while error is not None:
        yield error
        error = error.cause or error.context


@contextlib.contextmanager
def _explaining_disk_faults(store: Store) -> Iterator[None]:
    """Turn a disk failure under Dagster's database into a DiskError. Call `store.mark()` first."""
    try:
        yield
    except Exception as error:
        if not store.is_marked():
            raise DiskError(f"{store.root} was deleted during the run. Run again to rebuild it.") from error
        # SQLAlchemy wraps the error from SQLite.
        if isinstance(cause := getattr(error, "orig", error), sqlite3.OperationalError):
            raise DiskError(
                f"Dagster cannot record the run ({cause}). Free some space, "
                f"or fix the permissions, in {store.root} or DAGSTER_HOME, then run again. "
                "Finished work is kept."
            ) from error
        raise
