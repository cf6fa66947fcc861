"""The commands that run a project, show its status, freeze its sessions and prune its store."""

import sys
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display, summaries
from edgefirst_assets.cli.options import (
    EXIT_CODES,
    AsJson,
    ConfigFile,
    ExitCode,
    Sessions,
    SetName,
    choose_set,
)
from edgefirst_assets.commands.freeze import freeze_set
from edgefirst_assets.config import config_at
from edgefirst_assets.pipeline import pruning
from edgefirst_assets.pipeline.cache_limit import store_sizes
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.due import reload_advice
from edgefirst_assets.pipeline.invalidation import stashing_results
from edgefirst_assets.pipeline.planning import get_session_status, get_status, project_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.validation.step import validation_of
from edgefirst_assets.pipeline.workers import start_first_worker
from edgefirst_assets.text.wording import counted


def run(frozen_set: SetName = None, config: ConfigFile = None) -> None:
    """Bring everything up to date and print the verdict.

    Exits 0 for ship or no gate, 1 for block, 2 for a bad config or call, 3 for inconclusive or
    incomplete, 4 for a crash.
    """
    choose_set(frozen_set)
    raise typer.Exit(run_and_show(config_at(config)))


def status(
    session: Annotated[str | None, typer.Argument(help="Show all of this session's findings.")] = None,
    frozen_set: SetName = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show each session's state, and what is stale and why, without doing the work."""
    choose_set(frozen_set)
    project = Project(config_at(config))
    if session is not None:
        session = project.source(session).name
    statuses = get_status(project, wait_to_settle=False)
    shown = (
        list(statuses.values())
        if session is None
        else [get_session_status(project, session, wait_to_settle=False)]
    )
    pooled = validation_of(project_plan(project, statuses))
    reason = pooled.why_stale(pooled.inputs())
    conclusion = None if reason else Conclusion.of(pooled.output.require())
    if as_json:
        sessions = [each.to_line() for each in shown]
        display.print_json(
            {
                "sessions": sessions,
                "set": project.departures_from_set,
                "stale": reason,
                "outcome": conclusion and conclusion.label,
                "scope": conclusion and conclusion.scope,
                "store_bytes": store_sizes(project.store),
            }
        )
        return
    summaries.show_sessions(shown)
    for departure in project.departures_from_set:
        display.say(departure, style="yellow")
    summaries.show_model_errors(project, shown)
    summaries.show_findings(shown, everything=session is not None)
    summaries.show_other_steps({each.name: each for each in shown}, pooled.shown_steps)
    summaries.show_store(project)
    if conclusion is None:
        display.say(f"\nvalidation_metrics is stale: {reason}. `edgefirst-assets run` brings it up to date.")
    else:
        headline = f" {conclusion.headline}." if conclusion.verdict else ""
        display.say(f"\nvalidation_metrics is current: {conclusion.label}.{headline}")
    if advice := reload_advice(project):
        display.say(advice, style="yellow")


def freeze(
    name: Annotated[str, typer.Argument(help="The set's name.")],
    session: Sessions = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a set of that name.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write the sessions and their content hashes to sets/NAME.json, to be committed."""
    path, count = freeze_set(Project(config_at(config)), name, session, force=force)
    display.say(f"Froze {counted(count, 'session')} in {display.short(path)}. Commit that file.")
    display.say(f"`edgefirst-assets run --set {name}` evaluates only these sessions.")


def prune(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove them without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    keep_history: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Also remove all but the last N results.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List the stored outputs that nothing needs any more, then remove them. Asks first at a terminal."""
    project = Project(config_at(config))
    unneeded = pruning.find_unused(project)
    unneeded += [] if keep_history is None else pruning.old_runs(project.store, keep_history)
    amount = f"{counted(len(unneeded), 'file')}, {sum(item.size for item in unneeded) / 1e6:,.1f} MB"
    for item in () if as_json else unneeded:
        display.say(f"{display.short(item.path)}  ({item.reason})")
    asks = sys.stdin.isatty() and not yes
    removes = bool(unneeded) and not dry_run and (not asks or typer.confirm(f"Remove {amount}?", err=as_json))
    for item in unneeded if removes else ():
        pruning.remove(project.store, item)
    if as_json:
        display.print_json([{**vars(item), "path": str(item.path), "removed": removes} for item in unneeded])
    else:
        display.say(f"{'Removed' if removes else 'Kept'} {amount}." if unneeded else "Nothing to remove.")


def run_and_show(config: Path) -> ExitCode:
    with stashing_results(config.absolute()):
        project = Project(config)
        project.check_sources()
        # The first worker reads any new model and starts up, on another core, while this one imports Dagster.
        with ThreadPool(1) as pool:
            reading = pool.apply_async(lambda: project.models)
            pool.apply_async(start_first_worker)
            from edgefirst_assets.orchestration.local import run_pipeline

            reading.get()
        with display.progress_bars():
            conclusion, work, sessions = run_pipeline(project)
    summaries.show_run(project, sessions, conclusion, work)
    return EXIT_CODES[conclusion.label]
