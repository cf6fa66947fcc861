"""What the commands share: their options and their exit codes."""

import os
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.config import SET_VARIABLE


class ExitCode(IntEnum):
    SHIP = 0
    BLOCK = 1
    BAD_CALL = 2
    INCONCLUSIVE = 3
    CRASH = 4
    STOPPED = 130


EXIT_CODES = {
    "ship": ExitCode.SHIP,
    "no gate": ExitCode.SHIP,
    "block": ExitCode.BLOCK,
    "inconclusive": ExitCode.INCONCLUSIVE,
    "incomplete": ExitCode.INCONCLUSIVE,
}

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="PATH", help="The config file, or its folder.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Model = Annotated[str | None, typer.Option(help="The model's name in the config. By default, the candidate.")]
Port = Annotated[int, typer.Option(help="The web UI's port on 127.0.0.1.")]
ExplorerPort = Annotated[
    int | None, typer.Option(help="The explorer's port. By default 3001, if it is free.")
]
Sessions = Annotated[list[str] | None, typer.Option("--session", help="Only this session; may be repeated.")]
SetName = Annotated[str | None, typer.Option("--set", metavar="NAME", help="Only this frozen set.")]


def choose_set(name: str | None) -> None:
    """Select a frozen set through the environment, because each step and worker loads the config itself."""
    if name == "":  # an unset shell variable gives this, and it must not mean all sessions
        raise typer.BadParameter("it is empty. Name a set.", param_hint="--set")
    if name is not None:
        os.environ[SET_VARIABLE] = name
