"""The list of commands and the entry point. Commands import heavy libraries late, to keep `--help` quick."""

import io
import signal
import sys
import traceback
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from edgefirst_assets.cli import display
from edgefirst_assets.cli.exports import (
    export_calibration,
    export_dataset,
    export_model,
    export_validator_cache,
)
from edgefirst_assets.cli.labelling import import_labels, pick, suspects
from edgefirst_assets.cli.models import diagnose, inspect, recalibrate
from edgefirst_assets.cli.options import ExitCode
from edgefirst_assets.cli.questions import errors, history, profiles, thresholds
from edgefirst_assets.cli.releasing import compare, export_release
from edgefirst_assets.cli.running import freeze, prune, run, status
from edgefirst_assets.cli.servers import explore, serve
from edgefirst_assets.cli.starting import demo, init, val
from edgefirst_assets.concurrency.interrupts import remembering_interrupts
from edgefirst_assets.errors import OUT_OF_MEMORY, DiskError, EdgeFirstError

PROGRAM = "edgefirst-assets"

__all__ = ["ExitCode", "app", "main"]

_START, _JUDGE, _CAUSE = "Get started", "Judge a model", "Find the cause"
_DATA, _OPERATE = "Improve the data", "Keep it running"


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        jobs: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            job = vars(command)["rich_help_panel"]
            jobs.setdefault(job, []).append((name.ljust(width), command.short_help or ""))
        for job, rows in jobs.items():
            with formatter.section(job):
                formatter.write_dl(rows)


def example(arguments: str) -> str:
    return f"\b\nExample:\n  {PROGRAM} {arguments}"  # \b keeps the lines from being wrapped


def add_command(
    group: typer.Typer, function: Callable[..., None], call: str, summary: str, job: str | None = None
) -> None:
    """Register a command. `call` is a usage example, whose first word after any `export` is the name."""
    name = call.removeprefix("export ").split()[0]
    group.command(name, short_help=summary, epilog=example(call), rich_help_panel=job)(function)


app = typer.Typer(
    cls=GroupedCommands,
    epilog=example("run --help"),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
export_app = typer.Typer(
    no_args_is_help=True,
    help="Write a release, a model, a dataset or calibration frames.",
    short_help="Write a release, a model or a dataset",
    epilog=example("export dataset street"),
)


add_command(app, demo, "demo --ui", "Run a generated sample project", _START)
add_command(app, val, "val model.onnx photos --out results", "Score a model on one folder", _START)
add_command(app, init, "init", "Start a project here", _START)
add_command(app, inspect, "inspect model.onnx --find-settings", "Show a model's tensors and settings", _START)

add_command(app, run, "run --set release-1", "Rebuild stale outputs and print the verdict", _JUDGE)
add_command(app, status, "status north_gate", "Show what is stale, and why", _JUDGE)
add_command(app, thresholds, "thresholds --min-precision 0.9", "Propose score thresholds", _JUDGE)
add_command(app, freeze, "freeze release-1", "Pin the sessions that a release is evaluated on", _JUDGE)
add_command(app, history, "history", "List the results of earlier runs", _JUDGE)
add_command(app, compare, "compare --json", "Show how two results differ", _JUDGE)

add_command(app, errors, "errors --outcome lost --csv lost.csv", "List misses and false positives", _CAUSE)
add_command(app, explore, "explore --port 3001", "Browse the objects and frames behind a result", _CAUSE)
add_command(app, diagnose, "diagnose int8 float", "Explain why a model scores below its baseline", _CAUSE)

add_command(app, profiles, "profiles --csv sessions.csv", "Show which sessions have drifted", _DATA)
add_command(
    app, suspects, "suspects --kind missing", "List and settle the labels that are likely wrong", _DATA
)
add_command(app, pick, "pick --count 200 to-label", "Choose frames to label", _DATA)
add_command(app, import_labels, "import-labels to-label export.zip", "Bring labels back from a tool", _DATA)
app.add_typer(export_app, name="export", rich_help_panel=_DATA)

add_command(app, serve, "ui --port 3000", "Serve Dagster's UI, and watch for sessions", _OPERATE)
add_command(app, recalibrate, "recalibrate int8", "Choose new calibration frames for a model", _OPERATE)
add_command(app, prune, "prune --dry-run", "Remove outputs that nothing needs", _OPERATE)

add_command(
    export_app, export_dataset, "export dataset street --format yolo", "Write sessions as one dataset"
)
add_command(
    export_app, export_release, "export release v1.4", "Write a model that may ship, with its evidence"
)
add_command(export_app, export_model, "export model int8 int8.onnx", "Write the model file that was judged")
add_command(
    export_app,
    export_calibration,
    "export calibration --model float --count 100 calibration",
    "Write calibration frames for a quantiser",
)
add_command(
    export_app,
    export_validator_cache,
    "export validator-cache --model fielded --validator 6 val.db",
    "Write a cache for edgefirst-validator",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        display.say(version("edgefirst-assets"))
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Validate vision models on camera sessions, and decide whether a model may ship.

    Reads edgefirst-assets.toml in this folder, or the file that --config or EDGEFIRST_ASSETS_CONFIG names.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every character
    try:
        with remembering_interrupts():
            app(prog_name=PROGRAM)
    except KeyboardInterrupt:
        sys.exit(ExitCode.STOPPED)
    except EdgeFirstError as error:
        display.print_error(str(error))
        sys.exit(ExitCode.CRASH if isinstance(error, DiskError) else ExitCode.BAD_CALL)
    except OSError as error:
        display.print_error(f"{error}. Check the path, its permissions and the free space.")
        sys.exit(ExitCode.CRASH)
    except MemoryError:
        display.print_error(OUT_OF_MEMORY)
        sys.exit(ExitCode.CRASH)
    except Exception:
        traceback.print_exc()
        display.print_error("This is a bug in edgefirst-assets. Stored results are intact.")
        sys.exit(ExitCode.CRASH)
