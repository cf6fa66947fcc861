"""What came of one session's run."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import dagster as dg

from edgefirst_assets.orchestration.metadata import FRAMES_BUILT

# The asset name prefixes whose built frames each count adds up.
WORK_COUNTS = {
    "frames_decoded": "lmdb_cache_",
    "frames_inferred": "predictions_",
    "frames_scored": "session_metrics_",
}


@dataclass(frozen=True)
class SessionRun:
    session: str
    work: dict[str, int] = field(default_factory=dict)
    crash: str | None = None  # why the run ended before its steps could


def count_work(materializations: Iterable[dg.AssetMaterialization]) -> dict[str, int]:
    work = dict.fromkeys(WORK_COUNTS, 0)
    for materialization in materializations:
        metadata = {name: entry.value for name, entry in materialization.metadata.items()}
        for count, prefix in WORK_COUNTS.items():
            if (
                materialization.asset_key.path[-1].startswith(prefix)
                and metadata.get("runtime") != "imported"
            ):
                work[count] += int(str(metadata[FRAMES_BUILT]))
    return work
