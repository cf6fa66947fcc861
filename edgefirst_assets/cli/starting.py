"""The commands that need no project."""

import os
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display, summaries
from edgefirst_assets.cli.options import (
    EXIT_CODES,
    AsJson,
    ConfigFile,
    Port,
)
from edgefirst_assets.cli.running import run_and_show
from edgefirst_assets.cli.servers import serve_project
from edgefirst_assets.config import CONFIG_NAME, config_at
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.project import Project


def init(config: ConfigFile = None) -> None:
    """Write a starter config and a sessions folder here."""
    path = config if config and config.suffix == ".toml" else (config or Path()) / CONFIG_NAME
    if os.path.lexists(path):
        raise ConfigError(f"{path.absolute()} exists already. Edit it, or run `init` in another folder.")
    check_output(path)
    (path.parent / "sessions").mkdir(parents=True, exist_ok=True)
    path.write_bytes((files(__package__) / "starter.toml").read_bytes())
    display.say(f"Wrote {path}. Put each session in a folder under sessions/, name your models in that file,")
    display.say("then run: edgefirst-assets run")


def val(
    model: Annotated[
        str, typer.Argument(help="A model file, a file of predictions, or a model's name in --config.")
    ],
    data: Annotated[Path, typer.Argument(help="A folder of frames and labels, in any supported format.")],
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="The model's class names.")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A model setting, as in the config; may be repeated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics.json and report.html here.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Score a model on a folder, with no project. Exits 3 if it could not be scored."""
    from edgefirst_assets.commands.val import parse_settings, validate_folder

    settings = parse_settings(setting or []) | ({"labels": labels} if labels else {})
    with display.progress_bars():
        findings, conclusion = validate_folder(model, data, settings, config and config_at(config), out)
    if as_json:
        parts = {key: getattr(conclusion, key) for key in ("metrics", "warnings", "incomplete")}
        display.print_json(parts | {"findings": findings.to_dicts()})
    else:
        summaries.show_val(findings, conclusion, out)
    raise typer.Exit(EXIT_CODES[conclusion.label])


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default, edgefirst-demo.")
    ] = None,
    ui: Annotated[bool, typer.Option("--ui", help="Then serve the Dagster web UI and the explorer.")] = False,
    port: Port = 3000,
    config: ConfigFile = None,
) -> None:
    """Generate sample sessions and models in DIR, and run the pipeline on them."""
    from edgefirst_assets.demo.project import create_demo, is_a_demo

    if config is not None and (folder or (config.suffix == ".toml" and config.name != CONFIG_NAME)):
        raise ConfigError(
            f"The demo writes its own {CONFIG_NAME}. Give it one folder, as DIR or as --config."
        )
    named = config.parent if config and config.name == CONFIG_NAME else config
    folder = folder or named or Path("edgefirst-demo")
    check_output(folder, is_replaceable=is_a_demo, kind="an earlier demo's folder")
    display.say(f"Preparing the demo in {folder}")
    config = create_demo(folder)
    code = run_and_show(config)
    display.say(f"Run further commands in {folder}, or give them --config {shlex.quote(str(folder))}.")
    if ui:
        serve_project(Project(config), port)
    raise typer.Exit(code)
