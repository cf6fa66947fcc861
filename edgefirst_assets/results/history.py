"""The history of results: one entry, in its own folder, for each time that the result changes.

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
    left_out: list[int] = []  # the rows of its records that are also training frames


class ModelRecord(BaseModel):
    hash: str  # of the model's file, or of its imported results
    threshold: float
    class_thresholds: dict[str, float] = {}
    tasks: list[str]
    classes: list[str]
    metrics: dict[str, float | None]
    sessions: dict[str, SessionRecord]


class Run(BaseModel):
    """A history entry: a result's summary and where its records are. metrics.json has the rest."""

    format: int = FORMAT_VERSION
    id: str = ""
    time: datetime = datetime.fromtimestamp(0, UTC)  # when the result was recorded
    number: int = 0  # its position in the history, independent of clocks. Entries without one come first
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
        """Return the runs, oldest first. Damaged entries are skipped; `find` reports them."""
        runs = []
        for path in self._root.glob(f"[!.]*/{_RECORD}"):
            try:
                runs.append(_read(path))
            except (OSError, ValueError, KeyError, TypeError):
                continue
        return sorted(runs, key=lambda run: (run.number, run.time, run.id))

    def find(self, start: str) -> Run:
        """Return the run with this id, or with this unique prefix of an id."""
        names = sorted(path.name for path in self._root.glob("[!.]*") if path.name.startswith(start))
        if len(names) != 1:
            found = (
                f"`{start}` matches several runs: {some_of(names)}"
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
        """Return `result` as the last entry, and the entries before it.

        If `result` equals the current last entry, that entry is returned instead of a new one.
        """
        earlier = self.runs()
        if earlier and earlier[-1].result_hash == result.result_hash:
            return earlier[-1], earlier[:-1]
        number = earlier[-1].number + 1 if earlier else 1
        entry = {"id": hash_value([result.result_hash, number])[:_ID_LENGTH], "number": number}
        return result.model_copy(update=entry), earlier

    def has(self, run_id: str, name: str = _RECORD) -> bool:
        return (self.folder(run_id) / name).is_file()

    def keep(self, run: Run, files: Mapping[str, bytes]) -> None:
        """Write an entry atomically, and never change an existing one. The caller holds the pooled lock."""
        for partial in self._root.glob(f".*{PARTIAL_SUFFIX}"):
            shutil.rmtree(partial)
        run = run.model_copy(update={"time": datetime.now(UTC)})
        if self.folder(run.id).exists():
            self.add(run.id, _RECORD, run.model_dump_json().encode())  # only if the record was lost
        else:
            publish_folder(self.folder(run.id), {**files, _RECORD: run.model_dump_json(indent=1).encode()})

    def add(self, run_id: str, name: str, content: bytes) -> None:
        """Add a file that is made after the verdict. An existing file is kept."""
        if not self.has(run_id, name):
            publish_bytes(self.folder(run_id) / name, content)

    def remove(self, run_id: str) -> None:
        hidden = self.folder(run_id).replace(self._root / f".{run_id}{PARTIAL_SUFFIX}")
        shutil.rmtree(hidden)


def _read(path: Path) -> Run:
    fields = json.loads(path.read_bytes())
    check_format(fields["format"], path)
    return Run.model_validate(fields)
