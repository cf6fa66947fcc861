"""Write a model's file with the quantiser's search or with the user's converter, and say how it was made."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from edgefirst_assets.config import ModelConfig, QuantizeConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.exports.calibration import write_calibration
from edgefirst_assets.models.resolving import resolve_made
from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.progress import tracking_trials
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.calibration_builder import read_calibration
from edgefirst_assets.quantization.converter import run_converter
from edgefirst_assets.schema.columns import Column, schema_of
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import write_table
from edgefirst_assets.text.wording import counted

if TYPE_CHECKING:
    from edgefirst_assets.quantization.search import Trial

TRIAL_COLUMNS = {
    "method": Column(pl.String(), "How the ranges were chosen, and what was done to the weights"),
    "float_layers": Column(pl.UInt32(), "The number of layers left in float"),
    "error": Column(pl.Float64(), "The disagreement with the float model, from 0 to 1"),
    "estimated_drop": Column(pl.Float64(), "The drop in AP or top-1 that this error suggests"),
    "megabytes": Column(pl.Float64(), "The size of the file"),
    "chosen": Column(pl.Boolean(), "Whether this is the model that was kept"),
}


def write_trials(target: Path, stamp: Stamp) -> None:
    write_table(target, [pl.DataFrame(stamp.summary["trials"], schema_of(TRIAL_COLUMNS))], stamp)


def quantize_to(
    draft: Path, source: ModelSpec, calibration: Path, config: QuantizeConfig, aim: float
) -> dict[str, Any]:
    """Write the quantised model, and return the stamp's summary."""
    from edgefirst_assets.quantization.search import quantize

    outcome = quantize(source, read_calibration(calibration)[1], config, aim, tracking_trials(draft.stem))
    draft.write_bytes(outcome.model)
    return {
        "line": _describe(draft.stem, source, outcome.trials, aim),
        "aim": aim,
        "trials": list(map(asdict, outcome.trials)),
        "float_nodes": outcome.float_nodes,
    }


def _describe(name: str, source: ModelSpec, trials: "list[Trial]", aim: float) -> str:
    chosen = next(each for each in trials if each.chosen)
    layers = counted(chosen.float_layers, "layer") if chosen.float_layers else "no layer"
    made = (
        f"`{name}` is quantised from `{source.name}`, with {layers} in float: {chosen.megabytes:.3g} MB "
        f"against {source.megabytes:.3g}. Its estimated drop of {chosen.estimated_drop:.4f}"
    )
    if chosen.estimated_drop <= aim:
        return f"{made} meets the aim of {aim:g}."
    enough = [each.float_layers for each in trials if each.estimated_drop <= aim]
    remedy = (
        f"That would take about `max_float_layers = {min(enough)}`"
        if enough
        else "Nothing that was tried meets it"
    )
    return f"{made} misses the aim of {aim:g}. {remedy}."


def convert_to(
    draft: Path, source: ModelSpec, calibration: Path | None, config: ModelConfig, project: Project
) -> dict[str, Any]:
    """Have the converter write the model, and return the stamp's summary."""
    assert config.convert and source.settings
    runtime_for(draft)  # a file that nothing can run is not worth the wait
    paths = {"source": draft.parent / "source" / source.file.name, "target": draft}
    for file in source.files:  # a copy, since some converters rewrite their input
        copy = paths["source"].parent / file.relative_to(source.file.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    if calibration:
        paths["calibration"] = draft.parent / "calibration"
        listed, images = read_calibration(calibration)
        write_calibration(
            paths["calibration"], listed, images, source.settings, as_images=config.convert.images
        )
    for _ in tracking_trials(draft.stem)([draft], "converting", 1):
        run_converter(config.convert, paths, project.config_path.parent)
    # A board may be off, so only a model that runs here is tried before it replaces the earlier one.
    if not config.runner:
        made = resolve_made(draft.stem, config, project.store.memo, source, draft)
        if made.model_info is None:
            raise ModelError(f"the converter's file cannot be read. Any earlier model is kept. {made.error}")
    size = f"{draft.stat().st_size / 1e6:.3g} MB against {source.megabytes:.3g}"
    return {"line": f"`{draft.stem}` is converted from `{source.name}`: {size}.", "trials": []}
