"""The commands that send frames to a labelling tool, and bring their labels back."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import AsJson, ConfigFile, Model, Sessions
from edgefirst_assets.cli.questions import CsvFile, export_rows, stored_results
from edgefirst_assets.config import config_at
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.text.wording import counted, some_of

_LISTED = 50
_RUN_AGAIN = "`edgefirst-assets run` updates the results."
_FRAME_WORDS = {
    "train": "newly labelled, for training",
    "test": "newly labelled, for scoring",
    "changed": "changed",
    "same": "unchanged",
    "absent": "without usable labels in the export",
}
_LABEL_WORDS = {
    "added": "added",
    "changed": "changed",
    "removed": "removed",
    "model_labelled": "of them pre-labels that nobody changed, which stay model-labelled",
}


def pick(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="A new folder.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="The number of frames to pick.")],
    random: Annotated[bool, typer.Option("--random", help="Sample at random, for a test set.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed for --random.")] = 0,
    prelabels: Annotated[
        bool, typer.Option(help="Whether to write a model's predictions as pre-labels.")
    ] = True,
    session: Sessions = None,
    model: Model = None,
    config: ConfigFile = None,
) -> None:
    """Write the unlabelled frames most worth labelling, with pre-labels for CVAT and Label Studio."""
    from edgefirst_assets.commands.pick import pick_frames

    project = Project(config_at(config))
    picked = pick_frames(
        project, out, count, sessions=session, model=model, seed=seed if random else None, prelabels=prelabels
    )
    frames, sessions = picked.frames.height, picked.frames["session"].n_unique()
    labels = f", model-labelled by `{picked.model}`" if picked.model else ""
    display.say(f"Wrote {counted(frames, 'frame')} of {counted(sessions, 'session')} to {out}{labels}.")
    if frames < count:
        display.say(f"The other frames are {'' if random else 'black, '}labelled, picked before, or copies.")
    if picked.left_out:
        display.say(
            f"Skipped sessions that failed or are still arriving: {some_of(picked.left_out)}.", style="yellow"
        )
    for name, amount in picked.calibrating.items():
        display.say(
            f"`{name}` is calibrated on {amount:,} of these frames, so they cannot be scored. "
            f"To have it calibrated on others, run: edgefirst-assets recalibrate {name}",
            style="yellow",
        )
    if not random:
        display.say(
            "These are the hard frames. Metrics on them would be biased, so new labels on them go to "
            "training. --random gives frames to score."
        )
    _say_how_to_import(out)


def _say_how_to_import(folder: Path) -> None:
    display.say(
        f"Once they are labelled, run: edgefirst-assets import-labels {shlex.quote(str(folder))} EXPORT"
    )


def import_labels(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="What `pick` or `suspects --send` wrote.")],
    export: Annotated[
        Path, typer.Argument(metavar="EXPORT", help="The tool's export: a file, ZIP or folder.")
    ],
    format_name: Annotated[
        str | None, typer.Option("--format", help="Its format, if it holds several.")
    ] = None,
    background: Annotated[
        bool, typer.Option("--background", help="Take the images that the export omits to have no objects.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Bring a labelling tool's export back as corrections. No session is changed."""
    from edgefirst_assets.commands import import_labels as importing

    project = Project(config_at(config))
    done = importing.import_labels(project, folder, export, format_name=format_name, background=background)
    for title, counts, words in (
        ("Frames", done.frames, _FRAME_WORDS),
        ("Labels", done.labels, _LABEL_WORDS),
    ):
        if parts := [f"{counts[key]:,} {text}" for key, text in words.items() if counts[key]]:
            display.say(f"{title}: {'; '.join(parts)}.")
    for title, lines in (("Could not be placed", done.problems), ("Warnings", done.warnings)):
        if lines:
            more = [f"and {len(lines) - _LISTED:,} more"] * (len(lines) > _LISTED)
            display.say("\n  ".join([f"{title}:", *lines[:_LISTED], *more]), style="yellow")
    if done.frames["absent"]:
        display.say(
            "If the tool leaves images without objects out of its export, import it with --background."
        )
    written = some_of([str(display.short(path)) for path in done.files])
    display.say(f"Wrote {written}. {_RUN_AGAIN}" if written else "The corrections are unchanged.")


def suspects(
    kind: Annotated[
        list[str] | None, typer.Option(help="missing, wrong_class, bad_box or spurious; may be repeated.")
    ] = None,
    session: Sessions = None,
    every: Annotated[bool, typer.Option("--all", help="Include the less likely ones.")] = False,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Write its correction; may be repeated.")
    ] = None,
    dismiss: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Never list it again; may be repeated.")
    ] = None,
    send: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the frames for a labelling tool.")
    ] = None,
    csv: CsvFile = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List the labels that the models suggest are wrong, the likeliest first, or settle them."""
    from edgefirst_assets.insight.suspects.table import label_place
    from edgefirst_assets.report.formatting import frame_name

    results = stored_results(config, None)
    rows, wider = (results.suspects(kind=kind, session=session, all=each) for each in (every, True))
    if accept or dismiss or send:
        from edgefirst_assets.commands import settle

        project, named = Project(config_at(config)), [*(accept or ()), *(dismiss or ())]
        if named:
            lines = settle.settle(project, results.suspects(all=True), accept or (), dismiss or ())
            display.say("\n".join([*lines, _RUN_AGAIN]))
        if send:
            frames = settle.send(project, rows.filter(~rows["id"].is_in(named)), send)
            display.say(f"Wrote {counted(frames, 'frame')} with their present labels to {send}.")
            _say_how_to_import(send)
    elif not export_rows([rows], config, csv, as_json=as_json):
        for row in rows.head(_LISTED).iter_rows(named=True):
            frame = f"{row['session']} / {frame_name(row['name'], row['frame'])}"
            display.say(f"{row['id']}  {row['kind']}  {row['score']:.2f}  {frame}")
            display.say(f"  {label_place(row)}: {row['change']}")
        others = f" --all lists {len(wider) - len(rows):,} less likely ones too." * (len(wider) > len(rows))
        shown = f" The first {_LISTED} are shown, and --csv FILE writes them all." * (len(rows) > _LISTED)
        display.say(f"{counted(len(rows), 'suspect')}.{shown}{others}")
        if len(rows):
            display.say(
                "`edgefirst-assets explore` shows each. Settle them with --accept ID, --dismiss ID or --send "
                "FOLDER."
            )
