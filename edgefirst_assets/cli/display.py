"""What the commands print. Markup is off throughout, so that users' text stays text."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box, progress
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from edgefirst_assets.config import CONFIG_NAME
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.progress import Progress, listening, now_and_then
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import (
    SessionStatus,
    State,
    Statuses,
    StepStatus,
    advisory_notes,
    each_step,
    problems,
)
from edgefirst_assets.pipeline.store_size import CACHES, dropped_caches, store_sizes
from edgefirst_assets.text import counted

if TYPE_CHECKING:
    import polars as pl

_COLOURS = {"current": "green", "ship": "green", "no gate": "green", "failed": "red", "block": "red"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 1000
_LISTED_SESSIONS = 20
_FINDINGS_PER_SESSION = 5

_Lines = Sequence[Mapping[str, Any]]  # of SessionStatus.to_line


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text), style)


def say(text: str, *, style: str = "") -> None:
    _console().print(_plain(text, style), soft_wrap=True)


def complain(text: str) -> None:
    _console(stderr=True).print(_plain(f"Error: {text}", "red"), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, default=datetime.isoformat))


def show_table(rows: "pl.DataFrame") -> None:
    """Without its empty columns."""
    columns = [each for each in rows if each.count()]
    table = _table([], [])
    for each in columns:
        heading = each.name.replace("_", " ")
        table.add_column(heading, justify="right" if each.dtype.is_numeric() else "left", overflow="fold")
    for row in zip(*columns, strict=True):
        cells = (
            "" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row
        )
        table.add_row(*(_plain(cell) for cell in cells))
    _print_whole(table)


def _print_whole(table: Table) -> None:
    """In a log or a pipe, a row stays on one line."""
    console = _console()
    console.width = console.width if console.is_terminal else _UNWRAPPED
    console.print(table)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@contextlib.contextmanager
def progress_bars() -> Iterator[None]:
    """Bars at a terminal; elsewhere, a line for each session that is done, and now and then on a long one."""
    console = _console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    label = progress.TextColumn("{task.description}", markup=False)
    bars = progress.Progress(
        label, *columns, console=console, transient=True, disable=not console.is_terminal
    )
    tasks: dict[str | None, progress.TaskID] = {None: bars.add_task("looking for changes", total=None)}

    log = now_and_then(lambda line: console.print(_plain(line)))

    def show(news: Progress) -> None:
        if not console.is_terminal:
            log(news)
        description = news.activity if news.session is None else f"{news.session}: {news.activity}"
        if news.session not in tasks:
            tasks[news.session] = bars.add_task("")
        bars.update(tasks[news.session], description=description, completed=news.done, total=news.total)
        if news.session is not None and news.done == news.total:
            bars.remove_task(tasks.pop(news.session))
        elif news.session is None and not console.is_terminal:
            console.print(f"{news.done} of {news.total} {news.activity} done")

    with bars, listening(show):
        yield


def show_sessions(statuses: Sequence[SessionStatus]) -> None:
    _console().print(_sessions_table([status.to_line() for status in statuses]))
    for problem in problems(statuses):
        say(problem, style="yellow")


def show_store(project: Project) -> None:
    sizes, limit = store_sizes(project.store), project.config.cache_limit
    if not sizes:
        return
    caches = sizes.get(CACHES, 0)
    line = f"\nThe store takes {decimal(sum(sizes.values()))}, of which the caches take {decimal(caches)}."
    if limit is not None:
        line += f" Their limit is {decimal(limit)}, with {dropped_caches(project.store):,} dropped."
    say(line)
    if limit is not None and caches > limit:
        say("A run drops only those that no step still needs, and none under [[caches]].", style="yellow")


def show_advisory_steps(statuses: Statuses, project_steps: Mapping[str, StepStatus]) -> None:
    notes = [
        note
        for state in (State.FAILED, State.STALE)
        for note in advisory_notes(statuses, project_steps, state)
    ]
    for note in notes:
        say(note, style="yellow")
    advisory = [
        each
        for _, each in each_step(statuses, project_steps)
        if not (each.step.gates or each.step.has_own_section)
    ]
    for name in dict.fromkeys(each.step.name for each in advisory):
        if all(each.state is State.CURRENT for each in advisory if each.step.name == name):
            say(f"The advisory step `{name}` is current.")


def show_model_errors(project: Project, statuses: Sequence[SessionStatus]) -> None:
    """Those that no session has met yet, which would otherwise show only after the work before them."""
    known = {reason for status in statuses for reason in status.reasons}
    for model in project.models.values():
        if model.error and model.error not in known:
            say(model.error, style="yellow")


def show_findings(statuses: Sequence[SessionStatus], *, everything: bool) -> None:
    for status in statuses:
        if status.findings is None or (status.facts and not status.facts.findings):
            continue
        from edgefirst_assets.pipeline.findings import read_findings

        findings = read_findings(status.findings)
        say(f"\nFindings in {status.name}", style="bold")
        _list_findings(findings, None if everything else "give `status` this session's name to see all")


def _list_findings(findings: "pl.DataFrame", where_the_rest_is: str | None) -> None:
    shown = findings.head(_FINDINGS_PER_SESSION) if where_the_rest_is else findings
    for row in shown.iter_rows(named=True):
        place = "".join(f"{part}:" for part in (row["file"], row["line"]) if part)
        say(f"  {row['severity']}: {place} {row['cause']} {row['remedy'] or ''}".rstrip())
    if shown.height < findings.height:
        say(f"  and {findings.height - shown.height:,} more: {where_the_rest_is}")


def show_val(findings: "pl.DataFrame", conclusion: Conclusion, out: Path | None) -> None:
    if findings.height:
        say("Findings", style="bold")
        _list_findings(findings, "--json lists all")
        say("")
    show_metrics(conclusion)
    for reason in conclusion.incomplete:
        say(reason, style="yellow")
    say(conclusion.evidence)
    say(f"Report: {out / 'report.html'}" if out else "--out DIR writes every metric, and a report.")


def show_metrics(conclusion: Conclusion) -> None:
    if any(conclusion.headlines.values()):
        _console().print(_metrics_table(conclusion.headlines), "")
    if conclusion.ranking:
        heading, *rows = conclusion.ranking
        table = _table(heading[:2], heading[2:])
        for row in rows:
            table.add_row(*map(_plain, row))
        _print_whole(table)
        say("")
    for warning in conclusion.warnings:
        say(f"Warning: {warning}", style="yellow")


def show_run(project: Project, sessions: _Lines, conclusion: Conclusion, work: Mapping[str, int]) -> None:
    say(
        f"Ran {work['sessions_run']} of {counted(len(sessions), 'session')}: "
        f"{counted(work['frames_decoded'], 'frame')} decoded, {work['frames_inferred']:,} inferred, "
        f"{work['frames_scored']:,} scored.\n"
    )
    if len(sessions) <= _LISTED_SESSIONS:
        _console().print(_sessions_table(sessions), "")
    if any(line["findings"] for line in sessions):
        say("`edgefirst-assets status` lists the findings.\n")
    show_metrics(conclusion)
    no_gate = "the config has no gate"
    if not project.config_path.exists():
        no_gate = (
            f"there is no {CONFIG_NAME} here, so no model and no gate. `edgefirst-assets init` writes one"
        )
    heading = f"Done; {no_gate}." if conclusion.label == "no gate" else conclusion.label.upper()
    say(heading, style=f"bold {_COLOURS.get(conclusion.label, 'yellow')}")
    for reason in dict.fromkeys([*conclusion.reasons, *conclusion.incomplete]):
        say(f"  {reason}")
    if conclusion.evidence:
        say(f"  {conclusion.evidence}")
    for note in conclusion.notes:
        say(f"  {note}")
    say(f"\nReport: {short(project.store.validation / 'report.html')}")
    say("`edgefirst-assets explore` shows the objects and frames behind it.")


def _sessions_table(sessions: _Lines) -> Table:
    table = _table(["Session", "State"], ["Frames", "Excluded", "Findings"])
    for line in sessions:
        counts = ("" if line[key] is None else f"{line[key]:,}" for key in ("frames", "excluded", "findings"))
        state = Text(line["state"], _COLOURS.get(line["state"], "yellow"))
        table.add_row(_plain(line["session"]), state, *counts)
    return table


def _metrics_table(headlines: Mapping[str, Mapping[str, float]]) -> Table:
    table = _table(["Metric"], list(headlines))
    for name in dict.fromkeys(name for metrics in headlines.values() for name in metrics):
        table.add_row(
            name, *(f"{metrics[name]:.4f}" if name in metrics else "" for metrics in headlines.values())
        )
    return table


def _table(texts: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in (*texts, *numbers):
        table.add_column(_plain(heading), justify="left" if heading in texts else "right", overflow="fold")
    return table
