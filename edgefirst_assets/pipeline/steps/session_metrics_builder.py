"""Build a session's match records from its annotations and one model's predictions."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ModelError, StoreError
from edgefirst_assets.metrics.matching.truths import SCORED_COLUMNS
from edgefirst_assets.metrics.matching.zones import check_zones
from edgefirst_assets.metrics.scoring.offsets import Numbering, offset_warnings
from edgefirst_assets.metrics.scoring.session import (
    hidden_objects,
    label_warnings,
    score_session,
    score_with_zones,
)
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import predictions_name
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.schema.columns import ANNOTATIONS, in_groups, only_frames
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_batches, read_table, write_table


def build_session_metrics(
    target: Path,
    inputs: dict[str, str],
    model: ModelSpec,
    config: Config,
    zones: Zones,
    annotations: StoredFile,
    predictions: StoredFile,
) -> tuple[Stamp, Work]:
    facts, predicted = SessionFacts.of(annotations.require()), predictions.require()
    frames = facts.scored_frames(config)
    if predicted.inputs["frames"] != inputs["groups"] or predicted.summary["frames"] < frames:
        raise StoreError(
            f"{predictions.path} is for other frames than the session has now. "
            f"Materialize `{predictions_name(model.name)}` first."
        )
    if zones and facts.frames:
        check_zones(zones, read_table(annotations.path, ["size"])["size"].unique().to_list())
    settings = scoring_settings(config, model, facts, predicted, zones)
    warnings: list[str] = []
    hidden: dict[str, int] = {}
    if frames:
        labels = read_table(annotations.path, [*SCORED_COLUMNS, "labelled"]).filter("labelled")
        labels = in_groups(labels, config.scores_group)

        def batches() -> Iterator[pl.DataFrame]:
            stored = read_batches(predictions.path)
            return (
                (only_frames(each, labels) for each in stored) if facts.unlabelled_frames(config) else stored
            )

        records = score_with_zones(labels, batches(), settings)
        warnings, hidden = label_warnings(labels, settings), hidden_objects(labels, settings)
        if model.config.predictions:
            names = dict(enumerate(model.classes)) or {
                int(key): name for key, name in facts.category_ids.items()
            }
            numbering = Numbering(names, model.config.first_class, predicted.summary.get("first_frame"))
            warnings += offset_warnings(labels, batches(), settings, numbering)
    else:
        records = score_session(ANNOTATIONS.to_frame(), [], settings)
    stamp = Stamp(inputs, {"frames": frames, "warnings": warnings, "hidden": hidden})
    try:
        write_table(target, records, stamp)
    except ModelError as error:
        raise ModelError(model.explain(error)) from error
    return stamp, Work(built=frames)


def scoring_settings(
    config: Config, model: ModelSpec, facts: SessionFacts, predicted: Stamp, zones: Zones
) -> ScoringSettings:
    return ScoringSettings(
        tasks=frozenset(predicted.summary["tasks"]),
        model_classes=tuple(predicted.summary["classes"]),
        label_offset=model.label_offset,
        aliases=config.aliases,
        window=model.config.window,
        session=facts.session_classes,
        imported=model.imported,
        overhangs=predicted.summary.get("overhangs", False),
        skeletons=facts.skeletons_under(config),
        zones=zones,
    )
