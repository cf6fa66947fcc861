"""MOTChallenge results: a detector's det.txt, or a tracker's output."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.files.session_files import as_text, unpacked
from edgefirst_assets.captures.formats.labels import BOX
from edgefirst_assets.captures.formats.mot import PERSON, mot_lines
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.imported.join import UNSCORED, Results, Target
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import Kind

_FIRST_FRAME = 1


def read_mot(paths: Mapping[str | None, Path], target: Target) -> Results:
    """Read MOTChallenge files. `paths` is keyed by sequence, or by None if the session has only one."""
    rows = pl.concat([_lines(path, sequence, target) for sequence, path in paths.items()]).drop_nulls(
        POSITION
    )
    # Trackers write -1 where they have no score.
    is_unscored = rows.height > 0 and (rows["flag"].fill_null(-1) == -1).all()
    rows = rows.with_columns(
        score=pl.lit(1.0) if is_unscored else pl.col("flag").fill_null(1),
        box_pixels=pl.concat_arr(BOX),
        kind=pl.lit(Kind.OBJECT.value),
    )
    classes = target.labels or list(target.category_ids.values())
    if len(classes) > 1 and rows.height and not rows["class"].has_nulls():
        rows = target.with_labels(rows.rename({"class": "label_index"}))
    else:
        rows = rows.with_columns(label=pl.lit(_only_class(list(classes))), label_index=None)
    rows = rows.select(POSITION, "kind", "label", "label_index", "score", "box_pixels", "object_id")
    return Results(rows, warnings=[UNSCORED] * is_unscored, first_frame=_FIRST_FRAME)


def _lines(path: Path, sequence: str | None, target: Target) -> pl.DataFrame:
    lines = mot_lines(as_text(path.name, unpacked(path.name, path.read_bytes())))
    is_sound = pl.all_horizontal(pl.col(*BOX, "flag").is_finite()) & (
        pl.min_horizontal("width", "height") >= 0
    )
    for line, fault in (
        lines.filter(pl.col("fault").is_not_null() | ~is_sound).select("line", "fault").head(1).rows()
    ):
        raise ModelError(
            f"{path.name}, line {line}: {fault or 'its box or score is unusable'}. "
            "Write MOTChallenge's `frame, id, left, top, width, height, score`."
        )
    positions = {
        each: target.frames.by_number(each, _FIRST_FRAME, sequence)
        for each in lines["number"].unique().sort()
    }
    return lines.with_columns(
        pl.col("number").replace_strict(positions, default=None, return_dtype=pl.Int64).alias(POSITION)
    )


def _only_class(classes: list[str]) -> str:
    people = [name for name in classes if class_key(name) in (PERSON, "pedestrian")]
    if len(classes) > 1 and not people:
        raise ModelError(
            "its lines name no class. Set `labels` to a list of the one class that they are for."
        )
    return next(iter(people or classes), PERSON)
