"""When files in a bucket last changed, as far as anyone can tell."""

import time

from edgefirst_assets.pipeline.project import Project


def last_change_seen(project: Project, name: str, digest: str, newest: float) -> float:
    """The later of the newest object's time, and of when a recent look found other files than the one before.

    A deletion leaves no time behind, and a large object has that of its upload's start. A change that
    is found long after the look before it may be as old as that, and need not be waited for.
    """
    memo, now = project.store.memo, time.time()
    known, looked, changed = memo.get("looks", name) or (digest, now, 0)
    if known != digest and now - looked < project.config.settle_seconds:
        changed = now
    memo.put("looks", name, [digest, now, changed])
    return float(max(newest, changed))
