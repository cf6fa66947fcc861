"""The commands that write frames and models out for other tools."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import (
    ConfigFile,
    Sessions,
)
from edgefirst_assets.config import config_at
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.text.wording import counted


class DatasetFormat(StrEnum):
    EDGEFIRST = "edgefirst"
    YOLO = "yolo"
    COCO = "coco"


def export_dataset(
    out: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="The folder to write.")],
    format_name: Annotated[
        DatasetFormat, typer.Option("--format", help="The dataset's format.")
    ] = DatasetFormat.EDGEFIRST,
    session: Sessions = None,
    config: ConfigFile = None,
) -> None:
    """Write sessions, whatever their format, as one dataset with the corrections applied."""
    from edgefirst_assets.commands import export
    from edgefirst_assets.exports.training import COPIES

    project = Project(config_at(config))
    if format_name is DatasetFormat.EDGEFIRST:
        display.say(f"Wrote {counted(export.export_sessions(project, out, session), 'frame')} to {out}")
        return
    counts = export.export_splits(project, out, session, format_name)
    copies = counts.pop(COPIES, 0)
    splits = ", ".join(f"{count:,} in {split}" for split, count in sorted(counts.items()))
    display.say(f"Wrote {counted(counts.total(), 'frame')} to {out}: {splits}.")
    if copies:
        display.say(f"Left out of train, as copies of held-out frames: {counted(copies, 'frame')}.")
    if not counts["train"]:
        display.say(
            "There are no training frames. Label those that `pick` chooses, or set a session's `group` to "
            "train.",
            style="yellow",
        )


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
