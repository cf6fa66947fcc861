"""The layout of `--help`. It is plain text, since typer's panels would box in and wrap users' paths too."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

PROGRAM = "edgefirst-assets"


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
    """`call` is an example of its use, which also gives the command its name."""
    name = call.removeprefix("export ").split()[0]
    group.command(name, short_help=summary, epilog=example(call), rich_help_panel=job)(function)
