"""Text, tables and progress on the terminal. Rich markup is off, so users' text is printed as it is."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from edgefirst_assets.pipeline.progress import Progress, listening, periodic_logger

if TYPE_CHECKING:
    import polars as pl

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 1000


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text), style)


def say(text: str, *, style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def print_error(text: str) -> None:
    console(stderr=True).print(plain(f"Error: {text}", "red"), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, default=datetime.isoformat))


def print_json_list(items: Iterable[object]) -> None:
    """Print a JSON list with an item on each line, without holding it whole."""
    print("[", end="")
    for number, item in enumerate(items):
        print("," * bool(number), json.dumps(item, default=datetime.isoformat), sep="\n ", end="")
    print("\n]")


def show_table(rows: "pl.DataFrame") -> None:
    """Print a DataFrame as a table, leaving out columns that are entirely null."""
    columns = [each for each in rows if each.count()]
    table = new_table([], [])
    for each in columns:
        heading = each.name.replace("_", " ")
        table.add_column(heading, justify="right" if each.dtype.is_numeric() else "left", overflow="fold")
    for row in zip(*columns, strict=True):
        cells = (
            "" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row
        )
        table.add_row(*(plain(cell) for cell in cells))
    print_unwrapped(table)


def print_unwrapped(table: Table) -> None:
    """Print a table. When the output is not a terminal, its rows are not wrapped."""
    terminal = console()
    terminal.width = terminal.width if terminal.is_terminal else _UNWRAPPED
    terminal.print(table)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@contextlib.contextmanager
def progress_bars() -> Iterator[None]:
    """Show progress bars on a terminal. Elsewhere, log each finished session and any long step."""
    terminal = console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    label = progress.TextColumn("{task.description}", markup=False)
    bars = progress.Progress(
        label, *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    )
    tasks: dict[str | None, progress.TaskID] = {None: bars.add_task("looking for changes", total=None)}

    log = periodic_logger(lambda line: terminal.print(plain(line)))

    def show(update: Progress) -> None:
        if not terminal.is_terminal:
            log(update)
        description = update.activity if update.session is None else f"{update.session}: {update.activity}"
        if update.session not in tasks:
            tasks[update.session] = bars.add_task("")
        bars.update(tasks[update.session], description=description, completed=update.done, total=update.total)
        if update.session is not None and update.done == update.total:
            bars.remove_task(tasks.pop(update.session))

    with bars, listening(show):
        yield


def new_table(texts: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in (*texts, *numbers):
        table.add_column(plain(heading), justify="left" if heading in texts else "right", overflow="fold")
    return table
