"""A project's results, from its store."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from edgefirst_assets.config import config_in, load_config
from edgefirst_assets.errors import StoreError
from edgefirst_assets.insight.settings import SUSPECTS_PATH
from edgefirst_assets.insight.suspects.table import SUSPECTS
from edgefirst_assets.metrics.state.loading import records_table, without_rows
from edgefirst_assets.results.history import History, Run
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema.columns import conformed
from edgefirst_assets.storage.memo import ReadOnlyMemo
from edgefirst_assets.storage.store import Store, check_format
from edgefirst_assets.storage.tables import stamp_in

_HASHES = ("candidate", "baseline", "data", "settings")
_HISTORY = pl.Schema(
    {"id": pl.String(), "time": pl.Datetime("us", "UTC")}
    | dict.fromkeys(("verdict", "candidate", "baseline"), pl.String())
    | {
        "hashes": pl.Struct(dict.fromkeys(_HASHES, pl.String)),
        "set": pl.String(),
        "scope": pl.String(),
        "complete": pl.Boolean(),
    }
    | {"sessions": pl.Int64(), "frames": pl.Int64(), "report": pl.String()}
)


def open_results(project: Path | str = ".", run: str | None = None) -> Results:
    """Open the latest results, or those of the earlier `run`. `project` is a folder or a config file."""
    return results_in(_store_of(project), run)


def history(project: Path | str = ".") -> pl.DataFrame:
    """Return one row for each time that the result changed, oldest first."""
    return history_of(_store_of(project))


def results_in(store: Store, run: str | None = None) -> Results:
    kept = History(store)
    record = None if run is None else kept.find(run)
    folder = kept.folder(record.id) if record else store.validation
    document = _document(folder / "metrics.json")
    if record is None and kept.has(document.get("run", "")):
        record = kept.find(document["run"])
    report = folder / "report.html"
    memo = ReadOnlyMemo(store.memo.folder)
    tables = ObjectTables(record.models, partial(_records, store, record), memo) if record else None
    suspects = partial(_suspects, store, document)
    return Results(document, tables, suspects, report if report.is_file() else None, TuningLog(store))


def history_of(store: Store) -> pl.DataFrame:
    kept, rows = History(store), []
    for run in kept.runs():
        hashes = [
            ", ".join(run.models[name].hash for name in names if name) or None
            for names in (run.verdicts, [run.baseline])
        ]
        report = str(kept.folder(run.id) / "report.html") if kept.has(run.id, "report.html") else None
        rows.append(
            run.model_dump(include=set(_HISTORY))
            | {"candidate": ", ".join(run.verdicts) or None, "report": report}
            | {"hashes": dict(zip(_HASHES, [*hashes, run.data_hash, run.settings_hash], strict=True))}
        )
    return pl.from_dicts(rows, _HISTORY)


def _store_of(project: Path | str) -> Store:
    return Store(load_config(config_in(project)).store)


def _document(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        check_format(document["format"], path)
    except FileNotFoundError:
        raise StoreError(
            f"{path} does not exist: there has been no run, or the last one failed or is under way. "
            "`edgefirst-assets run` makes results, and `edgefirst-assets history` lists earlier ones."
        ) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{path} is damaged. Restore it, or run again if it is the latest.") from error
    return document


def _records(store: Store, run: Run, model: str, session: str) -> pa.Table:
    kept = run.models[model].sessions[session]
    if (table := _with_key(store.root / kept.records, kept.records_key)) is None:
        raise StoreError(
            f"The objects of run {run.id} are no longer in the store: the records of `{model}` for {session} "
            "have been replaced or removed since. Its metrics and its report are kept. To list its objects, "
            "restore its models and data, and run again."
        )
    return without_rows(table, kept.left_out)


def _suspects(store: Store, document: dict[str, Any]) -> pl.DataFrame:
    if not document["models"]:
        return SUSPECTS.to_frame()
    if (table := _with_key(store.root / SUSPECTS_PATH, document.get("suspects", {}).get("key"))) is None:
        raise StoreError(
            "The store has no suspect labels for these results: it keeps only the latest list. "
            "`edgefirst-assets run` makes that, and `edgefirst-assets status` says why if it cannot."
        )
    rows = pl.DataFrame(table)
    return rows.select(conformed(rows, SUSPECTS))


def _with_key(path: Path, key: str | None) -> pa.Table | None:
    try:
        table = records_table(path)
        return table if stamp_in(table, path).key == key else None
    except (OSError, pa.ArrowException, KeyError, ValueError):
        return None
