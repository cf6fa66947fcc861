"""What kind of run a step is part of."""

from pathlib import Path

import dagster as dg

from edgefirst_assets.orchestration.names import AUTOMATED_TAG, PARENT_TAG


def is_automated(run: dg.DagsterRun) -> bool:
    return AUTOMATED_TAG in run.tags


def tags_for_sessions(run: dg.DagsterRun) -> dict[str, str]:
    """The tags of the session runs that `run` starts."""
    return {PARENT_TAG: run.run_id} | ({AUTOMATED_TAG: run.tags[AUTOMATED_TAG]} if is_automated(run) else {})


def is_thrown_away(context: dg.AssetExecutionContext) -> bool:
    """Whether the instance is the temporary one of a single command, whose history nobody can look at."""
    if context.instance.is_ephemeral or context.run.remote_job_origin is not None:
        return False
    return Path(context.instance.root_directory).name.startswith(".tmp_dagster_home")
