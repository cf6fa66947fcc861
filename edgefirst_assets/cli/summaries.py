"""Terminal summaries of sessions, metrics and verdicts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from edgefirst_assets.cli.display import console, new_table, plain, print_unwrapped, say, short
from edgefirst_assets.config import CONFIG_NAME
from edgefirst_assets.pipeline.cache_limit import CACHES, dropped_caches, store_sizes
from edgefirst_assets.pipeline.conclusion import Conclusion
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
from edgefirst_assets.text.wording import counted

if TYPE_CHECKING:
    import polars as pl

_COLOURS = {"current": "green", "ship": "green", "no gate": "green", "failed": "red", "block": "red"}
_LISTED_SESSIONS = 20
_FINDINGS_PER_SESSION = 5

_Lines = Sequence[Mapping[str, Any]]  # rows from SessionStatus.to_line


def show_sessions(statuses: Sequence[SessionStatus]) -> None:
    console().print(_sessions_table([status.to_line() for status in statuses]))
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
        say("A run never drops a cache that a step still needs or that [[caches]] lists.", style="yellow")


def show_other_steps(statuses: Statuses, project_steps: Mapping[str, StepStatus]) -> None:
    notes = [
        note
        for state in (State.FAILED, State.STALE)
        for note in advisory_notes(statuses, project_steps, state)
    ]
    for note in notes:
        say(note, style="yellow")
    for name, each in project_steps.items():
        if each.step.gates and each.reason:
            say(f"The step `{name}` is {each.state}: {each.reason.removeprefix(f'{name}: ')}", style="yellow")
    advisory = [
        each
        for _, each in each_step(statuses, project_steps)
        if not (each.step.gates or each.step.has_own_section)
    ]
    for name in dict.fromkeys(each.step.name for each in advisory):
        if all(each.state is State.CURRENT for each in advisory if each.step.name == name):
            say(f"The advisory step `{name}` is current.")


def show_model_errors(project: Project, statuses: Sequence[SessionStatus]) -> None:
    """Show the model errors that no session has hit yet. A run would report them only after other work."""
    known = {reason for status in statuses for reason in status.reasons}
    for model in project.models.values():
        if model.error and model.error not in known:
            say(model.error, style="yellow")


def show_findings(statuses: Sequence[SessionStatus], *, everything: bool) -> None:
    for status in statuses:
        if status.findings is None or (status.facts and not status.facts.findings):
            continue
        from edgefirst_assets.pipeline.steps.annotations_builder import read_findings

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
    if any("--find-settings" in warning for warning in conclusion.warnings):
        say("Give `val` other settings as --setting KEY=VALUE. `inspect` needs a project: `init` starts one.")
    say(conclusion.evidence)
    say(f"Report: {out / 'report.html'}" if out else "--out DIR writes every metric, and a report.")


def show_metrics(conclusion: Conclusion) -> None:
    if any(conclusion.headlines.values()):
        console().print(_metrics_table(conclusion.headlines), "")
    if conclusion.ranking:
        heading, *rows = conclusion.ranking
        table = new_table(heading[:2], heading[2:])
        for row in rows:
            table.add_row(*map(plain, row))
        print_unwrapped(table)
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
        console().print(_sessions_table(sessions), "")
    if any(line["findings"] for line in sessions):
        say("`edgefirst-assets status` lists the findings.\n")
    show_metrics(conclusion)
    no_gate = "the config has no gate"
    if not project.config_path.exists():
        no_gate = (
            f"there is no {CONFIG_NAME} here, so no model and no gate. `edgefirst-assets init` writes one"
        )
    heading = f"Done; {no_gate}." if conclusion.label == "no gate" else conclusion.label.upper()
    heading += f": {conclusion.headline}" if conclusion.verdict else ""
    say(heading, style=f"bold {_COLOURS.get(conclusion.label, 'yellow')}")
    for reason in dict.fromkeys([*conclusion.reasons, *conclusion.incomplete]):
        say(f"  {reason}")
    if conclusion.evidence:
        say(f"  {conclusion.evidence}")
    for note in conclusion.notes:
        say(f"  {note}")
    if conclusion.explained:
        say("\n".join(["", *conclusion.explained]))
    say(f"\nReport: {short(project.store.validation / 'report.html')}")
    say("`edgefirst-assets explore` shows the objects and frames behind it.")


def _sessions_table(sessions: _Lines) -> Table:
    table = new_table(["Session", "State"], ["Frames", "Excluded", "Findings"])
    for line in sessions:
        counts = ("" if line[key] is None else f"{line[key]:,}" for key in ("frames", "excluded", "findings"))
        state = Text(line["state"], _COLOURS.get(line["state"], "yellow"))
        table.add_row(plain(line["session"]), state, *counts)
    return table


def _metrics_table(headlines: Mapping[str, Mapping[str, float]]) -> Table:
    table = new_table(["Metric"], list(headlines))
    for name in dict.fromkeys(name for metrics in headlines.values() for name in metrics):
        table.add_row(
            name, *(f"{metrics[name]:.4f}" if name in metrics else "" for metrics in headlines.values())
        )
    return table
