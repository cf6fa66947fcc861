"""The commands that write frames and models out for other tools."""

from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import (
    ConfigFile,
    Model,
    Sessions,
)
from edgefirst_assets.config import config_at
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.text.wording import counted, some_of


def pick(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="A new folder.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="The number of frames to pick.")],
    random: Annotated[bool, typer.Option("--random", help="Sample at random, for a test set.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed for --random.")] = 0,
    session: Sessions = None,
    model: Model = None,
    config: ConfigFile = None,
) -> None:
    """Write the unlabelled frames most worth labelling, with pre-labels for CVAT and Label Studio."""
    from edgefirst_assets.commands.pick import pick_frames

    project = Project(config_at(config))
    picked = pick_frames(project, out, count, sessions=session, model=model, seed=seed if random else None)
    frames, sessions = picked.frames.height, picked.frames["session"].n_unique()
    labels = f", model-labelled by `{picked.model}`" if picked.model else ""
    display.say(f"Wrote {counted(frames, 'frame')} of {counted(sessions, 'session')} to {out}{labels}.")
    if frames < count:
        display.say(
            "There are no more frames." if random else "The other frames are black or near duplicates."
        )
    if picked.left_out:
        display.say(
            f"Skipped sessions that failed or are still arriving: {some_of(picked.left_out)}.", style="yellow"
        )
    if not random:
        display.say(
            "These are the hard frames, so metrics on them are biased. --random gives a fair test set."
        )


def export_dataset(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="The folder to write.")],
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Write sessions, whatever their format, as one EdgeFirst dataset."""
    from edgefirst_assets.commands import export

    frames = export.export_sessions(Project(config_at(config)), out, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")


def export_calibration(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
    model: Annotated[str, typer.Option(help="The float model's name in the config.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="The number of frames to write.")],
    images: Annotated[bool, typer.Option("--images", help="Write PNG images instead of tensors.")] = False,
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Write a varied sample of unscored frames, preprocessed for the model, to calibrate a quantiser."""
    from edgefirst_assets.commands import export

    done = export.export_calibration(Project(config_at(config)), out, model, count, session, as_images=images)
    sessions = counted(done.frames["session"].n_unique(), "session")
    display.say(f"Wrote {counted(len(done.frames), 'image' if images else 'tensor')} of {sessions} to {out}")
    for warning in done.warnings:
        display.say(f"Warning: {warning}", style="yellow")


def export_model(
    name: Annotated[str, typer.Argument(help="The model's name in the config.")],
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    config: ConfigFile = None,
) -> None:
    """Write the model's file that the last run judged, such as one that `quantize` or `convert` made."""
    from edgefirst_assets.commands import export

    outcome = export.export_model(Project(config_at(config)), name, out)
    display.say(f"Wrote `{name}` to {out}. In the last run: {outcome}.")


def export_validator_cache(
    out: Annotated[Path, typer.Argument(metavar="OUT.db", help="The file to write.")],
    model: Annotated[str, typer.Option(help="The model's name in the config.")],
    validator: Annotated[int, typer.Option(metavar="4|6", help="edgefirst-validator's major version.")],
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Merge sessions into one cache that edgefirst-validator opens."""
    from edgefirst_assets.commands import export

    with display.progress_bars():
        frames = export.export_cache(Project(config_at(config)), out, model, validator, session)
    display.say(f"Wrote {counted(frames, 'frame')} to {out}")
