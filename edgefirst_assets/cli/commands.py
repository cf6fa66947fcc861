"""The commands. Each imports what it needs when it runs, so that `--help` and `status` start quickly."""

import io
import os
import signal
import sys
import traceback
from importlib.metadata import version
from importlib.resources import files
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display, models, questions
from edgefirst_assets.cli.options import (
    EXIT_CODES,
    AsJson,
    ConfigFile,
    ExitCode,
    ExplorerPort,
    Port,
    Sessions,
    SetName,
    choose_set,
)
from edgefirst_assets.config import CONFIG_NAME, EXPLORER_VARIABLE, config_at, load_config
from edgefirst_assets.errors import ConfigError, DiskError, EdgeFirstError
from edgefirst_assets.explorer import listening, serving
from edgefirst_assets.pipeline import exporting, pruning
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.freezing import freeze_set
from edgefirst_assets.pipeline.planning.reload_advice import reload_advice
from edgefirst_assets.pipeline.planning.survey import project_plan, survey, survey_session
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.validation_metrics import validation_of
from edgefirst_assets.pipeline.store_size import store_sizes
from edgefirst_assets.pipeline.withdrawal import results_withheld
from edgefirst_assets.text import counted, some_of

__all__ = ["ExitCode", "app", "main"]

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
export_app = typer.Typer(
    no_args_is_help=True, help="Write sessions for EdgeFirst's own tools, or for a quantiser."
)
app.add_typer(export_app, name="export")


def _print_version(wanted: bool) -> None:
    if wanted:
        display.say(version("edgefirst-assets"))
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """From camera sessions to a verdict: may this model ship?

    Reads edgefirst-assets.toml in this folder, or the file that --config or EDGEFIRST_ASSETS_CONFIG names.
    """


@app.command()
def init(config: ConfigFile = None) -> None:
    """Write a starter config and a sessions folder here."""
    path = config if config and config.suffix == ".toml" else (config or Path()) / CONFIG_NAME
    if path.exists():
        raise ConfigError(f"{path.absolute()} exists already. Edit it, or run `init` in another folder.")
    (path.parent / "sessions").mkdir(parents=True, exist_ok=True)
    path.write_bytes((files(__package__) / "starter.toml").read_bytes())
    display.say(f"Wrote {path}. Put each session in a folder under sessions/, name your models in that file,")
    display.say("then run: edgefirst-assets run")


@app.command()
def run(frozen_set: SetName = None, config: ConfigFile = None) -> None:
    """Bring everything up to date and print the verdict.

    Exits 0 for ship or no gate, 1 for block, 2 for a bad config or call, 3 for inconclusive or
    incomplete, 4 for a crash.
    """
    choose_set(frozen_set)
    raise typer.Exit(_run(config_at(config)))


@app.command()
def val(
    model: Annotated[
        str, typer.Argument(help="A model's file, a file of its results, or its name in --config.")
    ],
    data: Annotated[Path, typer.Argument(help="A folder of frames and labels, in any format of a session.")],
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="The model's class names.")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A model's key of the config; may be repeated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics.json and report.html here.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Score a model on a folder, with no project. Exits 3 if it could not be scored."""
    from edgefirst_assets.pipeline.standalone import parse_settings, validate_folder

    settings = parse_settings(setting or []) | ({"labels": labels} if labels else {})
    base = load_config(config_at(config)) if config else None
    with display.progress_bars():
        findings, conclusion = validate_folder(model, data, settings, base, out)
    if as_json:
        parts = {key: getattr(conclusion, key) for key in ("metrics", "warnings", "incomplete")}
        display.print_json(parts | {"findings": findings.to_dicts()})
    else:
        display.show_val(findings, conclusion, out)
    raise typer.Exit(EXIT_CODES[conclusion.label])


@app.command()
def freeze(
    name: Annotated[str, typer.Argument(help="The set's name.")],
    session: Sessions = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a set of that name.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write the sessions and their content hashes to sets/NAME.json, to be committed."""
    path, count = freeze_set(Project(config_at(config)), name, session, force=force)
    display.say(f"Froze {counted(count, 'session')} in {display.short(path)}. Commit that file.")
    display.say(f"`edgefirst-assets run --set {name}` judges them alone.")


for question in (
    questions.history,
    questions.errors,
    questions.thresholds,
    questions.profiles,
    questions.suspects,
):
    app.command()(question)


@app.command()
def pick(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="A new folder.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many frames.")],
    random: Annotated[bool, typer.Option("--random", help="A fair sample, as a test set needs.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For --random.")] = 0,
    session: Sessions = None,
    model: questions.Model = None,
    config: ConfigFile = None,
) -> None:
    """Write the unlabelled frames most worth labelling, with pre-labels for CVAT and Label Studio."""
    from edgefirst_assets.pipeline.picking import pick_frames

    project = Project(config_at(config))
    picked = pick_frames(project, out, count, sessions=session, model=model, seed=seed if random else None)
    frames, sessions = picked.frames.height, picked.frames["session"].n_unique()
    labels = f", model-labelled by `{picked.model}`" if picked.model else ""
    display.say(f"Wrote {counted(frames, 'frame')} of {counted(sessions, 'session')} to {out}{labels}.")
    if frames < count:
        display.say("There are no more." if random else "The others are black, or near repeats of these.")
    if picked.left_out:
        display.say(f"Left out, as failed or still arriving: {some_of(picked.left_out)}.", style="yellow")
    if not random:
        display.say(
            "These are the hard frames, so metrics on them are biased. --random gives a fair test set."
        )


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
    ui: Annotated[bool, typer.Option("--ui", help="Then serve the Dagster web UI and the explorer.")] = False,
    port: Port = 3000,
    config: ConfigFile = None,
) -> None:
    """Generate sample sessions and models in DIR, and run the pipeline on them."""
    from edgefirst_assets.demo.project import create_demo

    if config is not None and (folder or (config.suffix == ".toml" and config.name != CONFIG_NAME)):
        raise ConfigError(
            f"The demo writes its own {CONFIG_NAME}. Give it one folder, as DIR or as --config."
        )
    named = config.parent if config and config.name == CONFIG_NAME else config
    folder = folder or named or Path("edgefirst-demo")
    display.say(f"Preparing the demo in {folder}")
    config = create_demo(folder)
    code = _run(config)
    if ui:
        _serve(Project(config), port)
    raise typer.Exit(code)


@app.command("ui")
def serve(port: Port = 3000, explorer_port: ExplorerPort = None, config: ConfigFile = None) -> None:
    """Serve the Dagster web UI, with the sensor and the schedule, and the explorer beside it."""
    _serve(Project(config_at(config)), port, explorer_port)


@app.command()
def explore(
    port: Annotated[int | None, typer.Option(help="The port on 127.0.0.1. By default 3001.")] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the explorer: from the verdict to every object and frame behind it."""
    path = config_at(config)
    listener = listening.listen(listening.port_of(load_config(path)) if port is None else port)
    display.say(f"The explorer is at {listening.address_of(listener)}. Ctrl-C stops it.")
    serving.serve(path, listener)


@app.command()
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
    statuses = survey(project, wait_to_settle=False)
    shown = (
        list(statuses.values())
        if session is None
        else [survey_session(project, session, wait_to_settle=False)]
    )
    pooled = validation_of(project_plan(project, statuses))
    reason = pooled.why_stale(pooled.inputs())
    outcome = None if reason else Conclusion.of(pooled.output.require()).label
    if as_json:
        sessions = [each.to_line() for each in shown]
        display.print_json(
            {
                "sessions": sessions,
                "set": project.departures_from_set,
                "stale": reason,
                "outcome": outcome,
                "store_bytes": store_sizes(project.store),
            }
        )
        return
    display.show_sessions(shown)
    for departure in project.departures_from_set:
        display.say(departure, style="yellow")
    display.show_model_errors(project, shown)
    display.show_findings(shown, everything=session is not None)
    display.show_advisory_steps({each.name: each for each in shown}, pooled.shown_steps)
    display.show_store(project)
    if reason:
        display.say(f"\nvalidation_metrics is stale: {reason}. `edgefirst-assets run` brings it up to date.")
    else:
        display.say(f"\nvalidation_metrics is current: {outcome}.")
    if advice := reload_advice(project):
        display.say(advice, style="yellow")


app.command()(models.inspect)
app.command()(models.diagnose)
export_app.command("calibration")(models.export_calibration)


@app.command()
def prune(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove them without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    keep_history: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Also remove all but the last N kept results.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List the stored outputs that nothing needs any more, then remove them. Asks first at a terminal."""
    project = Project(config_at(config))
    unneeded = pruning.find_unneeded(project)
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


@export_app.command("validator-cache")
def export_validator_cache(
    out: Annotated[Path, typer.Argument(metavar="OUT.db")],
    model: Annotated[str, typer.Option(help="The model's name in the config.")],
    validator: Annotated[int, typer.Option(metavar="4|6", help="edgefirst-validator's major version.")],
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Merge sessions into one cache that edgefirst-validator opens."""
    with display.progress_bars():
        frames = exporting.export_cache(Project(config_at(config)), out, model, validator, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")


@export_app.command("dataset")
def export_dataset(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR")],
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Write sessions, whatever their format, as one EdgeFirst dataset."""
    frames = exporting.export_sessions(Project(config_at(config)), out, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")


def _run(config: Path) -> ExitCode:
    with results_withheld(config.absolute()):
        project = Project(config)
        project.check_sources()
        # A helper process reads any new model, on another core, while this one imports Dagster.
        with ThreadPool(1) as side:
            reading = side.apply_async(lambda: project.models)
            from edgefirst_assets.orchestration.local import run_pipeline

            reading.get()
        with display.progress_bars():
            conclusion, work, sessions = run_pipeline(project)
    display.show_run(project, sessions, conclusion, work)
    return EXIT_CODES[conclusion.label]


def _serve(project: Project, port: int, explorer_port: int | None = None) -> None:
    from edgefirst_assets.orchestration.local import open_ui

    usual = listening.port_of(project.config)
    try:
        listener = listening.listen(explorer_port or (0 if usual == port else usual))
    except ConfigError:
        if explorer_port:
            raise
        listener = listening.listen(0)
    address = listening.address_of(listener)
    display.say(f"\nStarting the Dagster web UI at http://127.0.0.1:{port}")
    display.say(f"and the explorer at {address}. Ctrl-C stops both.")
    if listener.getsockname()[1] != usual:
        os.environ[EXPLORER_VARIABLE] = address
        display.say(
            f"The links of earlier runs lead to port {usual}, and those of new runs here.", style="yellow"
        )
    serving.serve_beside(project.config_path, listener)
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
