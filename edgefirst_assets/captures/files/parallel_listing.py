"""List an archive's sessions in several processes. Threads do not help, since each stat is so short."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future

from edgefirst_assets.captures.files.listing import ListingSummary, list_session
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.concurrency.processes import Worker
from edgefirst_assets.concurrency.threads import core_count
from edgefirst_assets.config import Config

FEWEST_SESSIONS = 300  # fewer are listed in less time than it takes to start the processes
_SESSIONS_PER_CALL = 10
_MAX_PROCESSES = 4


def list_ahead(sources: Sequence[SessionSource], config: Config) -> Generator[ListingSummary | None]:
    """Yield each session's summary, or None where the caller should list the session itself.

    The processes stay only a few sessions ahead of the caller, so that no summary is old.
    """
    count = min(config.workers or core_count(), _MAX_PROCESSES)
    if count < 2 or len(sources) < FEWEST_SESSIONS or config.has_sessions_in_a_bucket:
        yield from [None] * len(sources)
        return
    workers, calls = [Worker() for _ in range(count)], deque[tuple[Future[list[ListingSummary]], int]]()

    def oldest() -> Sequence[ListingSummary | None]:
        call, size = calls.popleft()
        return [None] * size if call.exception() else call.result()  # the caller will report the error

    try:
        for turn, start in enumerate(range(0, len(sources), _SESSIONS_PER_CALL)):
            some = sources[start : start + _SESSIONS_PER_CALL]
            calls.append((workers[turn % count].submit(_summaries, some, config), len(some)))
            if len(calls) > 2 * count:
                yield from oldest()
        while calls:
            yield from oldest()
    finally:
        for worker in workers:
            worker.stop()


def _summaries(sources: Sequence[SessionSource], config: Config) -> list[ListingSummary]:
    listings = (list_session(source, config) for source in sources)
    return [ListingSummary(each.digest, each.last_change, each.ready, each.is_absent) for each in listings]
