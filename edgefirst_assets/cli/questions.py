"""The commands that query results. They only read the store, and do not import Dagster."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import AsJson, ConfigFile, Model, Sessions
from edgefirst_assets.config import config_at, load_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.storage.store import Store, publishing
from edgefirst_assets.text.wording import counted

if TYPE_CHECKING:
    import polars as pl

    from edgefirst_assets.results.results import Results
    from edgefirst_assets.storage.spool import Spool

    Parts = Iterable[pl.DataFrame]  # of one table

RunId = Annotated[str | None, typer.Option("--run", metavar="ID", help="An earlier run, from `history`.")]
CsvFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Write all rows to this CSV file.")]

_LISTED_ROWS = 50
_PROFILE_SHOWN = (
    "session",
    "brightness",
    "sharpness",
    "detections_per_frame",
    "agreement.f1",
    "flicker.rate",
)
_SHOWN = (
    "session",
    "name",
    "frame",
    "label",
    "keypoint",
    "track",
    "line",
    "direction",
    "change",
    "outcome",
    "cause",
    "predicted_label",
    "score",
    "count",
)


def history(as_json: AsJson = False, config: ConfigFile = None) -> None:
    """List the stored results, oldest first. A run adds one when its result differs."""
    import polars as pl

    from edgefirst_assets.results.opening import history_of

    store = Store(load_config(config_at(config)).store)
    runs = history_of(store)
    if as_json:
        display.print_json(runs.to_dicts())
    elif runs.is_empty():
        display.say("There are no results yet. `edgefirst-assets run` makes them.")
    else:
        no_verdict = pl.when("complete").then(pl.lit("no gate")).otherwise(pl.lit("incomplete"))
        time, verdict = pl.col("time").dt.strftime("%Y-%m-%d %H:%M"), pl.col("verdict").fill_null(no_verdict)
        scope = pl.when(scope="recorded").then(pl.lit("these frames only")).alias("covers")
        display.show_table(
            runs.select(
                "id", time.alias("time (UTC)"), verdict, scope, "candidate", "baseline", "set", "sessions"
            )
        )
        display.say(f"\nEach has its report and metrics.json in {display.short(store.history)}/ID.")


def errors(
    model: Model = None,
    label: Annotated[list[str] | None, typer.Option(help="Only this class; may be repeated.")] = None,
    outcome: Annotated[
        list[str] | None,
        typer.Option(help="missed, false_alarm, found or ignored; or, against the baseline, lost or gained."),
    ] = None,
    cause: Annotated[list[str] | None, typer.Option(help="Only this cause; may be repeated.")] = None,
    session: Sessions = None,
    task: Annotated[
        str | None, typer.Option(help="The task, such as mask. By default, the model's main task.")
    ] = None,
    zone: Annotated[str | None, typer.Option(help="Only this zone of session.toml.")] = None,
    run: RunId = None,
    csv: CsvFile = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List a model's missed objects and false positives, each with its cause."""
    import polars as pl

    from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, MISSED
    from edgefirst_assets.results.tables import CHANGES
    from edgefirst_assets.storage.spool import Spool

    results, outcomes = stored_results(config, run), outcome or [MISSED, FALSE_POSITIVE]
    if not (set(outcomes).isdisjoint(CHANGES) or set(outcomes) <= set(CHANGES)):
        raise ConfigError("`lost` and `gained` compare two models. Do not mix them with other outcomes.")

    def read(some: list[str]) -> pl.DataFrame:
        if outcomes[0] not in CHANGES:
            return results.objects(
                model, task=task, label=label, outcome=outcomes, cause=cause, session=some, zone=zone
            )
        rows = results.changes(model, task=task, label=label, cause=cause, session=some, zone=zone)
        return rows.filter(pl.col("change").is_in(outcomes))

    parts = Spool(map(read, results.session_batches(model, session)))
    if not export_rows(parts, config, csv, as_json=as_json):
        _show_objects(parts)


def profiles(
    model: Model = None, csv: CsvFile = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List the statistics of each session, labelled or not, and show how it has drifted."""
    import polars as pl

    results = stored_results(config, None)
    rows = results.profiles(model)
    mix = pl.format("{} {}", pl.element().struct["label"], pl.element().struct["share"].round(3))
    flat = rows.with_columns(
        pl.col("reasons").list.join(" "), pl.col("classes").list.eval(mix).list.join(", ")
    )
    if not export_rows([rows], config, csv, as_json=as_json, for_csv=[flat]):
        display.show_table(rows.select(_PROFILE_SHOWN))
        for name, reasons in rows.filter("drifted").select("session", "reasons").rows():
            display.say("\n  ".join([f"\n{name}", *reasons]))
        display.say(f"\n{results.result.insight.drift}".rstrip())


def thresholds(
    model: Model = None,
    min_precision: Annotated[float | None, typer.Option(help="The precision to reach in each class.")] = None,
    min_recall: Annotated[float | None, typer.Option(help="The recall to reach in each class.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Propose a score threshold for each class. By default, it is the one with the best F1."""
    proposal = stored_results(config, None).thresholds(
        model, min_precision=min_precision, min_recall=min_recall
    )
    if as_json:
        display.print_json({**vars(proposal), "classes": proposal.classes.to_dicts(), "toml": proposal.toml})
        return
    display.show_table(proposal.classes.drop("reached").cast({"threshold": str}))
    figures = (
        f"{proposal.task}.{name} {value:.4f}" for name, value in proposal.overall.items() if value is not None
    )
    display.say(f"\nAll classes: {', '.join(figures)}")
    if short := proposal.classes.filter(reached=False)["label"].to_list():
        display.say(
            f"No threshold reaches the target for {', '.join(short)}. Their thresholds are unchanged.",
            style="yellow",
        )
    display.say("The thresholds were tuned on these frames, so expect lower figures on new ones.")
    display.say(f"\nReplace the model's `threshold` with:\n\n{proposal.toml}")


def stored_results(config: Path | None, run: str | None) -> "Results":
    from edgefirst_assets.results.opening import results_in

    return results_in(Store(load_config(config_at(config)).store), run)


def export_rows(
    parts: "Parts", config: Path | None, csv: Path | None, *, as_json: bool, for_csv: "Parts | None" = None
) -> bool:
    """Write the rows as CSV, print them as JSON, or both. Return False if neither was requested."""
    from edgefirst_assets.results.spreadsheet import csv_parts, is_our_csv

    if csv is not None:
        check_output(
            csv, config_at(config), is_replaceable=is_our_csv, kind="a table that edgefirst-assets wrote"
        )
        with publishing(csv) as partial, partial.open("wb") as file:
            file.writelines(csv_parts(for_csv or parts))
    if as_json:
        display.print_json_list(row for rows in parts for row in rows.iter_rows(named=True))
    elif csv is not None:
        display.say(f"Wrote {counted(sum(rows.height for rows in parts), 'row')} to {csv}")
    return as_json or csv is not None


def _show_objects(parts: "Spool") -> None:
    has_counts = any((rows["count"] != 1).any() for rows in parts)
    shown = [name for name in _SHOWN if name in parts[0] and (name != "count" or has_counts)]
    show_rows((rows.select(shown) for rows in parts), "row", "cause")


def show_rows(parts: "Parts", noun: str, counted_by: str) -> None:
    import polars as pl

    first, counts, total = list[pl.DataFrame](), Counter[str](), 0
    for rows in parts:
        first.append(rows.head(max(_LISTED_ROWS - total, 0)))
        counts.update(dict(rows[counted_by].drop_nulls().value_counts().rows()))
        total += rows.height
    if total:
        display.show_table(pl.concat(first))
        display.say("")
    split = ", ".join(
        f"{counts[value]:,} {value}" for value in sorted(counts, key=lambda each: (-counts[each], each))
    )
    display.say(f"{counted(total, noun)}{f': {split}' if split else ''}.")
    if total > _LISTED_ROWS:
        display.say(f"The first {_LISTED_ROWS} are shown. --csv FILE writes them all.")
