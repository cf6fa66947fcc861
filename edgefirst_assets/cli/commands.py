"""The commands. Each imports what it needs when it runs, so that `--help` and `status` start quickly."""

import io
import signal
import sys
import traceback
from enum import IntEnum
from importlib.metadata import version
from importlib.resources import files
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.config import CONFIG_NAME, find_config
from edgefirst_assets.errors import ConfigError, DiskError, EdgeFirstError
from edgefirst_assets.pipeline import exporting, pruning
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.planning.reload_advice import reload_advice
from edgefirst_assets.pipeline.planning.survey import project_plan, survey
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.validation_metrics import validation_of
from edgefirst_assets.pipeline.withdrawal import results_withheld
from edgefirst_assets.text import counted


class ExitCode(IntEnum):
    SHIP = 0
    BLOCK = 1
    BAD_CALL = 2
    INCONCLUSIVE = 3
    CRASH = 4


_EXIT_CODES = {
    "ship": ExitCode.SHIP,
    "no gate": ExitCode.SHIP,
    "block": ExitCode.BLOCK,
    "inconclusive": ExitCode.INCONCLUSIVE,
    "incomplete": ExitCode.INCONCLUSIVE,
}

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
export_app = typer.Typer(no_args_is_help=True, help="Write sessions in the formats of EdgeFirst's own tools.")
app.add_typer(export_app, name="export")

Port = Annotated[int, typer.Option(help="The web UI's port on 127.0.0.1.")]
Sessions = Annotated[list[str] | None, typer.Option("--session", help="Only this session; may be repeated.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        display.say(version("edgefirst-assets"))
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """From camera sessions to a verdict: may this model ship?

    Reads edgefirst-assets.toml in this folder, or the file that EDGEFIRST_ASSETS_CONFIG names.
    """


@app.command()
def init() -> None:
    """Write a starter config and a sessions folder here."""
    path = Path(CONFIG_NAME)
    if path.exists():
        raise ConfigError(f"{path.absolute()} exists already. Edit it, or run `init` in another folder.")
    Path("sessions").mkdir(exist_ok=True)
    path.write_bytes((files(__package__) / "starter.toml").read_bytes())
    display.say(f"Wrote {path}. Put each session in a folder under sessions/, name your models in that file,")
    display.say("then run: edgefirst-assets run")


@app.command()
def run() -> None:
    """Bring everything up to date and print the verdict.

    Exits 0 for ship or no gate, 1 for block, 2 for a bad config or call, 3 for inconclusive or
    incomplete, 4 for a crash.
    """
    raise typer.Exit(_run(find_config()))


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("edgefirst-demo"),
    ui: Annotated[bool, typer.Option("--ui", help="Then serve the Dagster web UI.")] = False,
    port: Port = 3000,
) -> None:
    """Generate sample sessions and models in DIR, and run the pipeline on them."""
    from edgefirst_assets.demo.project import create_demo

    display.say(f"Preparing the demo in {folder}")
    config = create_demo(folder)
    code = _run(config)
    if ui:
        _serve(Project(config), port)
    raise typer.Exit(code)


@app.command("ui")
def serve(port: Port = 3000) -> None:
    """Serve the Dagster web UI, with the sensor and the schedule, on the instance that `run` uses."""
    _serve(Project(find_config()), port)


@app.command()
def status(
    session: Annotated[str | None, typer.Argument(help="Show all of this session's findings.")] = None,
) -> None:
    """Show each session's state, and what is stale and why, without doing the work."""
    project = Project(find_config())
    if session is not None:
        session = project.source(session).name
    statuses = survey(project, wait_to_settle=False)
    shown = list(statuses.values()) if session is None else [statuses[session]]
    display.show_sessions(shown)
    display.show_model_errors(project, shown)
    display.show_findings(shown, everything=session is not None)
    pooled = validation_of(project_plan(project, statuses))
    display.show_advisory_steps({each.name: each for each in shown}, pooled.shown_steps)
    if reason := pooled.why_stale(pooled.inputs()):
        display.say(f"\nvalidation_metrics is stale: {reason}. `edgefirst-assets run` brings it up to date.")
    else:
        display.say(f"\nvalidation_metrics is current: {Conclusion.of(pooled.output.require()).label}.")
    if advice := reload_advice(project):
        display.say(advice, style="yellow")


@app.command()
def inspect(
    model: Annotated[str, typer.Argument(help="A model file, or a model's name in the config.")],
) -> None:
    """Show a model's tensors and classes, and the settings that it would run with."""
    from edgefirst_assets.pipeline.inspecting import inspect_model

    description, is_readable = inspect_model(Project(find_config()), model)
    display.say(description)
    raise typer.Exit(0 if is_readable else ExitCode.BAD_CALL)


@app.command()
def prune(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove them without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
) -> None:
    """List the stored outputs that nothing needs any more, then remove them. Asks first at a terminal."""
    project = Project(find_config())
    unneeded = pruning.find_unneeded(project)
    for item in unneeded:
        display.say(f"{display.short(item.path)}  ({item.reason})")
    amount = f"{counted(len(unneeded), 'file')}, {sum(item.size for item in unneeded) / 1e6:,.1f} MB"
    if not unneeded:
        display.say("Nothing to remove.")
    elif dry_run or not (yes or not sys.stdin.isatty() or typer.confirm(f"Remove {amount}?")):
        display.say(f"Kept {amount}.")
    else:
        for item in unneeded:
            pruning.remove(project.store, item)
        display.say(f"Removed {amount}.")


@export_app.command("validator-cache")
def export_validator_cache(
    out: Annotated[Path, typer.Argument(metavar="OUT.db")],
    model: Annotated[str, typer.Option(help="The model's name in the config.")],
    validator: Annotated[int, typer.Option(metavar="4|6", help="edgefirst-validator's major version.")],
    session: Sessions = None,
) -> None:
    """Merge sessions into one cache that edgefirst-validator opens."""
    with display.progress_bars():
        frames = exporting.export_cache(Project(find_config()), out, model, validator, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")


@export_app.command("dataset")
def export_dataset(out: Annotated[Path, typer.Argument(metavar="OUT_DIR")], session: Sessions = None) -> None:
    """Write sessions, whatever their format, as one EdgeFirst dataset."""
    frames = exporting.export_sessions(Project(find_config()), out, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")


def _run(config: Path) -> ExitCode:
    with results_withheld(config.absolute()):
        project = Project(config)
        project.check_sources()
        # A helper process reads any new model, on another core, while this one imports Dagster.
        with ThreadPool(1) as side:
            models = side.apply_async(lambda: project.models)
            from edgefirst_assets.orchestration.local import run_pipeline

            models.get()
        with display.progress_bars():
            conclusion, work, sessions = run_pipeline(project)
    display.show_run(project, sessions, conclusion, work)
    return _EXIT_CODES[conclusion.label]


def _serve(project: Project, port: int) -> None:
    from edgefirst_assets.orchestration.local import open_ui

    display.say(f"\nStarting the Dagster web UI at http://127.0.0.1:{port}. Ctrl-C stops it.")
    open_ui(project, port)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every character
    try:
        app(prog_name="edgefirst-assets")
    except EdgeFirstError as error:
        display.complain(str(error))
        sys.exit(ExitCode.CRASH if isinstance(error, DiskError) else ExitCode.BAD_CALL)
    except OSError as error:
        display.complain(f"{error}. Check the path, its permissions and the free space.")
        sys.exit(ExitCode.CRASH)
    except Exception:
        traceback.print_exc()
        display.complain("This is a bug in edgefirst-assets. Stored results are whole.")
        sys.exit(ExitCode.CRASH)
