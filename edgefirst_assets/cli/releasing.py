"""The commands that compare results and hand one over."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import AsJson, ConfigFile, SetName, choose_set
from edgefirst_assets.config import config_at, load_config
from edgefirst_assets.storage.store import Store
from edgefirst_assets.text.wording import some_of

if TYPE_CHECKING:
    from edgefirst_assets.results.comparing import RunComparison

_LISTED_ROWS = 30


def compare(
    before: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="An id from `history`. By default the last but one.")
    ] = None,
    after: Annotated[str | None, typer.Argument(metavar="[RUN]", help="By default the last.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show how two results differ: in settings, models, sessions, rules, metrics and objects."""
    from edgefirst_assets.results.comparing import RunComparison

    found = RunComparison(Store(load_config(config_at(config)).store), before, after)
    if not as_json:
        _show_comparison(found)
        return
    runs = {"before": found.before, "after": found.after}
    lists = {name: getattr(found, name) for name in ("settings", "sessions", "rules", "metrics")}
    display.print_json(
        {name: {"id": run.id, "verdict": run.verdict} for name, run in runs.items()}
        | {name: [each._asdict() for each in rows] for name, rows in lists.items()}
        | {"objects": found.objects.rows.to_dicts(), "sessions_without_records": found.objects.unknown}
    )


def _show_comparison(found: "RunComparison") -> None:
    from edgefirst_assets.report.sections.comparison import comparison_tables

    before, after = (f"{run.id} ({run.verdict or 'no gate'})" for run in (found.before, found.after))
    display.say(f"From {before} to {after}", style="bold")
    for shown in comparison_tables(found):
        table = display.new_table(shown.header[: shown.texts], shown.header[shown.texts :])
        for row in shown.rows[:_LISTED_ROWS]:
            table.add_row(*map(display.plain, row))
        display.say("")
        display.print_unwrapped(table)
        if shown.rows[_LISTED_ROWS:]:
            display.say(f"And {len(shown.rows) - _LISTED_ROWS:,} more. --json lists all.")
    if found.objects.unknown:
        sessions = some_of(found.objects.unknown)
        display.say(
            f"\nThe objects of {sessions} cannot be compared, since their records have been replaced."
        )
    if found.tally:
        display.say("\n--json lists each object, and `edgefirst-assets explore` shows them under History.")


def export_release(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
    model: Annotated[str | None, typer.Option(help="Which candidate, if several may ship.")] = None,
    frozen_set: SetName = None,
    config: ConfigFile = None,
) -> None:
    """Write a model that may ship, with its settings, its evidence and checksums."""
    from edgefirst_assets.commands import release
    from edgefirst_assets.pipeline.project import Project

    choose_set(frozen_set)
    name = release.export_release(Project(config_at(config)), out, model)
    display.say(f"Wrote the release of `{name}` to {out}. In it, `sha256sum -c SHA256SUMS` checks the files.")
