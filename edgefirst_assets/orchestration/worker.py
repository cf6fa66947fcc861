"""A worker process: runs the session job for each session that `pool` sends it."""

import contextlib
import gc
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgefirst_assets.errors import DiskError
from edgefirst_assets.models.time_limit import has_stuck_thread
from edgefirst_assets.parallel import set_core_share
from edgefirst_assets.pipeline.progress import listening
from edgefirst_assets.storage.store import Store


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the pool acts on it
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply
    orders: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=_receive, args=[orders], daemon=True).start()

    def reply(message: dict[str, Any]) -> None:
        replies.write(json.dumps(message) + "\n")
        replies.flush()

    # Imports and label files make objects by the million and few cycles, and each collection walks them all.
    gc.set_threshold(200_000)
    try:
        _run_sessions(orders, reply)
    except DiskError as error:
        reply({"disk_fault": str(error)})


def _run_sessions(orders: queue.Queue[dict[str, Any]], reply: Callable[[dict[str, Any]], None]) -> None:
    # Imported late, so that a worker whose parent dies during these slow imports ends at once.
    import dagster as dg

    from edgefirst_assets.orchestration.disk_faults import explaining_disk_faults
    from edgefirst_assets.orchestration.graph import build_definitions
    from edgefirst_assets.orchestration.names import QUIET_RUN, SESSION_JOB, SESSIONS
    from edgefirst_assets.orchestration.session_run import count_work

    setup = orders.get()
    with contextlib.ExitStack() as held:
        held.enter_context(explaining_disk_faults(Store(Path(setup["store"]))))
        job = build_definitions(Path(setup["config"])).resolve_job_def(SESSION_JOB)
        reference: Any = setup["instance"] and dg.deserialize_value(setup["instance"])
        instance = dg.DagsterInstance.from_ref(reference) if reference else dg.DagsterInstance.ephemeral()
        held.enter_context(instance)
        held.enter_context(listening(lambda progress: reply({"progress": asdict(progress)})))
        while order := orders.get():
            if instance.is_ephemeral:
                instance.add_dynamic_partitions(SESSIONS, [order["session"]])
            result = job.execute_in_process(
                QUIET_RUN,
                instance=instance,
                partition_key=order["session"],
                run_id=order["run_id"],
                tags=setup["tags"],
                raise_on_error=False,
            )
            work = count_work(event.materialization for event in result.get_asset_materialization_events())
            reply({"work": work, "is_spent": has_stuck_thread.is_set()})


def _receive(orders: queue.Queue[dict[str, Any]]) -> None:
    for line in sys.stdin:
        order = json.loads(line)
        if "cores" in order:
            set_core_share(order["cores"])
        else:
            orders.put(order)
    os._exit(1)  # the pool is gone


if __name__ == "__main__":
    main()
