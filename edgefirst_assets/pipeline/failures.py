"""The record of failed steps. A failure applies until its step's inputs change."""

import json
from dataclasses import astuple, dataclass, replace

from edgefirst_assets.storage.store import FORMAT_VERSION, Store, check_format, publish_bytes

MAX_ATTEMPTS = 3
_KEYS = ("key", "message", "passing", "attempts")  # the JSON keys of a Failure's fields, in order


@dataclass(frozen=True)
class Failure:
    key: str
    message: str
    transient: bool  # the same inputs might succeed another time
    attempts: int

    @property
    def worth_retrying(self) -> bool:
        return self.transient and self.attempts < MAX_ATTEMPTS


def read_failures(store: Store, session: str | None) -> dict[str, Failure]:
    """Return the recorded failures by step name. A damaged record reads as empty, which costs a retry."""
    path = store.failure(session)
    try:
        record = json.loads(path.read_bytes())
        check_format(record["format"], path)
        return {name: Failure(*(each[key] for key in _KEYS)) for name, each in record["steps"].items()}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def update_failure(store: Store, session: str | None, step: str, failure: Failure | None) -> None:
    """Record a step's failure and count the attempt, or clear the record if `failure` is None."""
    if failure is None and not store.failure(session).exists():
        return
    with store.lock(session):
        failures = read_failures(store, session)
        earlier = failures.pop(step, None)
        if failure is not None:
            before = earlier.attempts if earlier and earlier.key == failure.key else 0
            failures[step] = replace(failure, attempts=before + 1)
        if failures:
            steps = {name: dict(zip(_KEYS, astuple(each), strict=True)) for name, each in failures.items()}
            record = {"format": FORMAT_VERSION, "steps": steps}
            publish_bytes(store.failure(session), json.dumps(record, indent=1).encode())
        else:
            store.failure(session).unlink(missing_ok=True)
