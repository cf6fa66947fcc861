"""The profiles of all sessions, as entries of metrics.json and as a table."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from edgefirst_assets.insight.pixels import FAULTS, PIXEL_MEASURES
from edgefirst_assets.insight.profile import DETECTIONS, SCORE, Profile
from edgefirst_assets.metrics.tasks.footage import FOOTAGE_METRICS
from edgefirst_assets.schema.columns import Column, annotation_columns, schema_of

PROFILES_COLUMNS = {
    **annotation_columns("session"),
    "frames": Column(pl.Int64(), "How many frames were measured"),
    "labelled": Column(pl.Boolean(), "Whether it has labels"),
    "drifted": Column(pl.Boolean(), "Whether it differs from the labelled sessions"),
    "reasons": Column(pl.List(pl.String), "A sentence for each way in which it differs"),
    **{name: Column(pl.Float64(), each.meaning) for name, each in PIXEL_MEASURES.items()},
    **{name: Column(pl.Float64(), f"A share of the frames. {each.meaning}") for name, each in FAULTS.items()},
    "model": Column(pl.String(), "The model that the columns after this are about"),
    DETECTIONS: Column(pl.Float64(), "The mean number of detections at the model's threshold"),
    SCORE: Column(pl.Float64(), "The mean score of those detections"),
    **{name: Column(pl.Float64(), each.meaning) for name, each in FOOTAGE_METRICS.items()},
    "classes": Column(
        pl.List(pl.Struct({"label": pl.String, "share": pl.Float64})),
        "The class mix, the largest share first",
    ),
}


def session_entry(profile: Profile, *, labelled: bool, reasons: list[str] | None) -> dict[str, Any]:
    """Return a session's entry for metrics.json. `reasons` is None if drift was not checked."""
    drifted = None if reasons is None else bool(reasons)
    entry = {"frames": profile.frames, "labelled": labelled, "drifted": drifted, "reasons": reasons or []}
    return entry | profile.values()


def session_table(entries: Mapping[str, Mapping[str, Any]], model: str | None) -> pl.DataFrame:
    def row(session: str, entry: Mapping[str, Any]) -> dict[str, Any]:
        own = entry["models"].get(model, {})
        classes = [{"label": label, "share": share} for label, share in own.get("classes", {}).items()]
        return {**entry, **own, "session": session, "model": model, "classes": classes, "models": None}

    return pl.from_dicts([row(*item) for item in entries.items()], schema_of(PROFILES_COLUMNS))
