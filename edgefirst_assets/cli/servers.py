"""The commands that serve web pages."""

import os
from typing import Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import (
    ConfigFile,
    ExplorerPort,
    Port,
)
from edgefirst_assets.config import EXPLORER_VARIABLE, config_at, load_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.explorer import listening, serving
from edgefirst_assets.pipeline.project import Project


def serve(port: Port = 3000, explorer_port: ExplorerPort = None, config: ConfigFile = None) -> None:
    """Serve the Dagster web UI, with the sensor and the schedule, and the explorer beside it."""
    serve_project(Project(config_at(config)), port, explorer_port)


def explore(
    port: Annotated[int | None, typer.Option(help="The port on 127.0.0.1. By default 3001.")] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the explorer, a web app that shows every object and frame behind the verdict."""
    path = config_at(config)
    listener = listening.listen(listening.port_of(load_config(path)) if port is None else port)
    display.say(f"The explorer is at {listening.address_of(listener)}. Ctrl-C stops it.")
    serving.serve(path, listener)


def serve_project(project: Project, port: int, explorer_port: int | None = None) -> None:
    # If the port is taken, Dagster would keep running without its web server.
    listening.listen(port, "The Dagster web UI").close()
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
            f"Links from earlier runs point to port {usual}. New runs link to this one.", style="yellow"
        )
    serving.serve_beside(project.config_path, listener)
    open_ui(project, port)
