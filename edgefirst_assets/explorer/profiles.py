"""Sessions by their measures, and a session's frames by theirs."""

import polars as pl

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.insight.picking import disagreements
from edgefirst_assets.insight.profile import doubt_column
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.metrics.pooling.footage import sightings_column
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.pipeline.names import SESSION_PROFILE
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.schema import FRAME_KEY
from edgefirst_assets.storage.tables import read_table

# By the measure that sessions are sorted on: the order of the frames that a session's link leads to.
ORDER_OF_MEASURE = {
    AGREEMENT: "disagreement",
    FLICKER: "flicker",
    "brightness": "darkness",
    "sharpness": "blur",
}


def sessions_by(profiles: pl.DataFrame, measure: str | None) -> pl.DataFrame:
    """The worst first; by default, those that have drifted."""
    if measure is None:
        return profiles.sort("drifted", descending=True, nulls_last=True, maintain_order=True)
    if measure not in profiles or not profiles[measure].dtype.is_float():
        raise ConfigError(f"`{measure}` is not a measure of a session. Follow a column's title.")
    return profiles.sort(measure, descending=measure == FLICKER, nulls_last=True, maintain_order=True)


def frame_measures(project: Project, session: str, model: str | None) -> pl.DataFrame:
    """FRAME_KEY, and a column for each order that the stored profile allows. Higher is worse."""
    stored = session_plan(project, session).steps[SESSION_PROFILE].output
    if stored.stamp() is None:
        return pl.DataFrame()
    table, roles = read_table(stored.path), roles_of(project.config)
    model, baseline = model or roles.lead or "", roles.baseline or ""
    orders = {}
    if sightings_column(model) in table:
        if model != baseline and sightings_column(baseline) in table:
            orders["disagreement"] = disagreements(model, baseline)
        flickers = pl.col(sightings_column(model)).list.eval(pl.element().struct["flickers"]).list.sum()
        orders |= {"doubt": pl.col(doubt_column(model)), "flicker": flickers}
    orders |= {"darkness": 1 - pl.col("brightness"), "blur": 1 - pl.col("sharpness")}
    rows = table.select(*FRAME_KEY, **orders)
    return rows.select(*FRAME_KEY, *(name for name in orders if rows[name].fill_null(0).ne(0).any()))
