"""The table of the sessions' states."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.pipeline.names import SYNCED_SESSIONS
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp


class SessionsStep(ProjectStep):
    name = SYNCED_SESSIONS
    description = (
        "One row per session. Materializing it registers the sessions and runs those that are stale."
    )
    group = "captures"
    path = "synced_sessions.arrow"

    def own_inputs(self) -> dict[str, str]:
        return {"sessions": hash_value(self._rows())}

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        import polars as pl

        from edgefirst_assets.schema.columns import SESSIONS
        from edgefirst_assets.storage.tables import write_table

        stamp = Stamp(inputs, {"rows": len(self.plan.statuses)})
        write_table(target, [pl.DataFrame(self._rows(), SESSIONS)], stamp)
        return stamp, Work()

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.schema.columns import SESSION_COLUMNS, meanings_of

        return meanings_of(SESSION_COLUMNS)

    def _rows(self) -> list[dict[str, Any]]:
        return [status.to_row() for status in self.plan.statuses.values()]
