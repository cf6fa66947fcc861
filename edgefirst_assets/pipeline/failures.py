"""The record of a session's failed steps. A failure holds for as long as its step's inputs do."""

import contextlib
import json
from dataclasses import asdict, dataclass

from edgefirst_assets.errors import EdgeFirstError, ModelError, SessionError
from edgefirst_assets.pipeline.step import Outcome, Step
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import FORMAT_VERSION, Store, check_format, publish_bytes

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Failure:
    key: str
    message: str
    passing: bool  # the same inputs might succeed another time
    attempts: int

    @property
    def worth_retrying(self) -> bool:
        return self.passing and self.attempts < MAX_ATTEMPTS


def read_failures(store: Store, session: str) -> dict[str, Failure]:
    """By step name. A damaged record only costs another attempt."""
    path = store.failure(session)
    try:
        record = json.loads(path.read_bytes())
        check_format(record["format"], path)
        return {name: Failure(**failure) for name, failure in record["steps"].items()}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def ensure_recording_failure(step: Step) -> Outcome:
    """`step.ensure()`, leaving word for `status` and the sensor of how it went."""
    try:
        outcome = step.ensure()
    except Exception as error:
        record_failure(step, describe(error), passing=not isinstance(error, SessionError | ModelError))
        raise
    _update(step, None)
    return outcome


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, EdgeFirstError) else f"{type(error).__name__}: {error}"


def record_failure(step: Step, message: str, *, passing: bool) -> None:
    # Without inputs there is nothing to record: planning meets the same error by itself.
    with contextlib.suppress(EdgeFirstError, OSError):
        _update(step, Failure(hash_value(step.attempted or step.inputs()), message, passing, attempts=1))


def _update(step: Step, failure: Failure | None) -> None:
    store, session = step.project.store, step.session
    if session is None or (failure is None and not store.failure(session).exists()):
        return
    with store.lock(session):
        failures = {name: asdict(known) for name, known in read_failures(store, session).items()}
        earlier = failures.pop(step.name, None)
        if failure is not None:
            failures[step.name] = asdict(failure)
            if earlier is not None and earlier["key"] == failure.key:
                failures[step.name]["attempts"] += earlier["attempts"]
        if failures:
            record = {"format": FORMAT_VERSION, "steps": failures}
            publish_bytes(store.failure(session), json.dumps(record, indent=1).encode())
        else:
            store.failure(session).unlink(missing_ok=True)
