"""One session's imported results, as the table that a model run here would give."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.imported.coco import read_coco
from edgefirst_assets.models.imported.edgefirst import read_edgefirst
from edgefirst_assets.models.imported.files import FOLDER, find_results, unreadable
from edgefirst_assets.models.imported.join import FrameIndex, Target
from edgefirst_assets.models.imported.yolo import read_yolo
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.models.table import on_frames
from edgefirst_assets.schema import FRAME_KEY

_READERS = {".json": read_coco, ".arrow": read_edgefirst, FOLDER: read_yolo}


@dataclass(frozen=True)
class ImportedPredictions:
    table: pl.DataFrame
    classes: list[str]  # what the pixels of semantic rows index


def read_imported(
    spec: ModelSpec,
    session: str,
    frames: pl.DataFrame,
    category_ids: Mapping[str, str],
    *,
    excluded_ids: Collection[str] = (),
) -> ImportedPredictions:
    """`frames` holds all usable frames. Results for `excluded_ids` (files or image ids) are dropped."""
    if spec.error:
        raise ModelError(spec.error)
    path, suffix = find_results(spec, session)
    target = Target(FrameIndex(frames, excluded_ids), spec.classes, category_ids, spec.config.text_format)
    try:
        results = _READERS[suffix](path, target)
    except OSError as error:
        raise unreadable(spec, error) from error
    except ModelError as error:
        raise ModelError(f"Model `{spec.name}` ({path}): {error}") from error
    parts = [results.rows] if len(results.rows) else []
    table = on_frames(session, frames.select(*FRAME_KEY, "size"), parts)
    return ImportedPredictions(table, list(results.semantic_labels or spec.classes))
