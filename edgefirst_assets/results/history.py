"""The log of results: an entry, in a folder of its own, each time that the result changes.

Planning reads this, so it imports no array library.
"""

import json
import shutil
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from edgefirst_assets.config import Scope
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import (
    FORMAT_VERSION,
    PARTIAL_SUFFIX,
    Store,
    check_format,
    publish_bytes,
    publish_folder,
)
from edgefirst_assets.text.wording import some_of

_RECORD = "run.json"
_ID_LENGTH = 12


class SessionRecord(BaseModel):
    records: str  # the path of its match records in the store
    records_key: str
    predictions_key: str
    left_out: list[int] = []  # the rows of its records that are training frames too


class ModelRecord(BaseModel):
    hash: str  # of the model's file, or of its imported results
    threshold: float
    class_thresholds: dict[str, float] = {}
    tasks: list[str]
    classes: list[str]
    metrics: dict[str, float | None]
    sessions: dict[str, SessionRecord]


class Run(BaseModel):
    """What a result was, and where its objects are. The rest is in the metrics.json beside it."""

    format: int = FORMAT_VERSION
    id: str = ""
    time: datetime = datetime.fromtimestamp(0, UTC)  # when it was reached
    number: int = 0  # its place in the log, which no clock can upset. Entries without one come first
    result_hash: str = ""  # equal for equal results
    verdict: str | None
    complete: bool
    verdicts: dict[str, str]  # by candidate
    baseline: str | None
    sequential: bool
    scope: Scope = "field"
    set: str | None
    sessions: int
    frames: int
    data_hash: str
    settings_hash: str
    settings: dict[str, Any]
    models: dict[str, ModelRecord]


class History:
    def __init__(self, store: Store) -> None:
        self._root = store.history

    def folder(self, run_id: str) -> Path:
        return self._root / run_id

    def runs(self) -> list[Run]:
        """Oldest first. One that is damaged is left out, and `find` says so."""
        runs = []
        for path in self._root.glob(f"[!.]*/{_RECORD}"):
            try:
                runs.append(_read(path))
            except (OSError, ValueError, KeyError, TypeError):
                continue
        return sorted(runs, key=lambda run: (run.number, run.time, run.id))

    def find(self, start: str) -> Run:
        """By its id, or by a unique prefix of it."""
        names = sorted(path.name for path in self._root.glob("[!.]*") if path.name.startswith(start))
        if len(names) != 1:
            found = (
                f"`{start}` could be the runs {some_of(names)}"
                if names
                else f"{self._root} has no run `{start}`"
            )
            raise ConfigError(f"{found}. `edgefirst-assets history` lists them.")
        try:
            return _read(self.folder(names[0]) / _RECORD)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"{self.folder(names[0]) / _RECORD} is missing or damaged. Restore it."
            ) from error

    def placed(self, result: Run) -> tuple[Run, list[Run]]:
        """Return `result` as the last entry, and the entries before it. It is new only if it differs."""
        earlier = self.runs()
        if earlier and earlier[-1].result_hash == result.result_hash:
            return earlier[-1], earlier[:-1]
        number = earlier[-1].number + 1 if earlier else 1
        entry = {"id": hash_value([result.result_hash, number])[:_ID_LENGTH], "number": number}
        return result.model_copy(update=entry), earlier

    def has(self, run_id: str, name: str = _RECORD) -> bool:
        return (self.folder(run_id) / name).is_file()

    def keep(self, run: Run, files: Mapping[str, bytes]) -> None:
        """Whole or not at all, and never changed once it is there. The caller holds the pooled lock."""
        for partial in self._root.glob(f".*{PARTIAL_SUFFIX}"):
            shutil.rmtree(partial)
        run = run.model_copy(update={"time": datetime.now(UTC)})
        if self.folder(run.id).exists():
            self.add(run.id, _RECORD, run.model_dump_json().encode())  # only if the record was lost
        else:
            publish_folder(self.folder(run.id), {**files, _RECORD: run.model_dump_json(indent=1).encode()})

    def add(self, run_id: str, name: str, content: bytes) -> None:
        """A file that is made after the verdict. One that is there already stays."""
        if not self.has(run_id, name):
            publish_bytes(self.folder(run_id) / name, content)

    def remove(self, run_id: str) -> None:
        hidden = self.folder(run_id).replace(self._root / f".{run_id}{PARTIAL_SUFFIX}")
        shutil.rmtree(hidden)


def _read(path: Path) -> Run:
    fields = json.loads(path.read_bytes())
    check_format(fields["format"], path)
    return Run.model_validate(fields)
