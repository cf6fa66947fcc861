"""Build a session's profile from its cache and its stored predictions."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.errors import StoreError
from edgefirst_assets.insight.detections import RESULT_COLUMNS, Detected, DetectionFilter, detected
from edgefirst_assets.insight.pixels import PIXEL_STAT_COLUMNS, empty_pixel_stats, pixel_stats
from edgefirst_assets.insight.profile import profile_of
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.metrics.matching.zones import in_scored_area
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import predictions_name
from edgefirst_assets.pipeline.pixels import PixelSource
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.schema.columns import FRAME_COLUMNS, Kind, frames_of, in_groups
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_batches, read_table, write_table


def build_profile(
    target: Path,
    inputs: dict[str, str],
    project: Project,
    annotations: StoredFile,
    predictions: Mapping[str, StoredFile],
    zones: Zones,
    pixels: PixelSource | None,
    reuse: Path | None,
) -> tuple[Stamp, Work]:
    """Write the profile. Without `pixels`, it has no image statistics.

    `reuse` is an earlier profile of the same frames, whose image statistics are copied instead.
    """
    config, facts = project.config, SessionFacts.of(annotations.require())
    frames = frames_of(read_table(annotations.path, FRAME_COLUMNS))
    if facts.frames_in_scored_groups(config):  # the models ran on those alone
        frames = in_groups(frames, config.scores_group)
    if reuse:
        looks = read_table(reuse, list(PIXEL_STAT_COLUMNS))
    elif pixels:
        looks = pixel_stats(pixels.read(frames))
    else:
        looks = empty_pixel_stats(frames["pixels"])

    def detections_of(model: str, stored: StoredFile) -> Detected | None:
        stamp = stored.require()
        if stamp.inputs["frames"] != facts.pixels_in_scored_groups(config):
            raise StoreError(
                f"{stored.path} is for other frames. Materialize `{predictions_name(model)}` first."
            )
        kinds = {task.kind for name, task in all_tasks().items() if name in stamp.summary["tasks"]}
        if not stamp.summary["frames"] or kinds <= {Kind.SEMANTIC}:
            return None
        batches = (in_scored_area(batch, zones) for batch in read_batches(stored.path, RESULT_COLUMNS))
        return detected(batches, frames, detection_filter_of(project, model))

    results = {model: detections_of(model, stored) for model, stored in predictions.items()}
    partial = [name for name, each in predictions.items() if each.require().summary.get("only_labelled")]
    table, sum_up = profile_of(frames, looks, results, roles_of(config).baseline, partial)
    is_labelled, parts = frames["labelled"].to_numpy(), {}
    if facts.labelled_part(config):
        parts = {"labelled": asdict(sum_up(is_labelled)), "unlabelled": asdict(sum_up(~is_labelled))}
    shots = table.filter(pl.col("frame").is_null())["shot"]
    images = {"image_shots": shots.drop_nulls().unique().sort().to_list(), "has_photos": shots.has_nulls()}
    stamp = Stamp(inputs, asdict(sum_up()) | images | parts)
    write_table(target, [table], stamp)
    return stamp, Work(reused=len(frames)) if reuse else Work(built=len(frames))


def detection_filter_of(project: Project, model: str) -> DetectionFilter:
    aliases = project.config.aliases
    thresholds = project.models[model].thresholds.renamed(ClassSettings(None, (), aliases).resolve)
    return DetectionFilter(thresholds, aliases, chosen_classes(project))


def chosen_classes(project: Project) -> list[str] | None:
    """Return the config's `classes` with aliases applied, or None if it lists none."""
    resolve = ClassSettings(None, (), project.config.aliases).resolve
    return None if project.vocabulary is None else [resolve(name) for name in project.vocabulary]
