"""Track the project's current results, and check whether they are stale."""

import contextlib
import threading
import time
from pathlib import Path

from edgefirst_assets.config import load_config
from edgefirst_assets.errors import EdgeFirstError, StoreError
from edgefirst_assets.explorer.catalog import Catalog
from edgefirst_assets.pipeline.planning import get_status, project_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses
from edgefirst_assets.pipeline.validation.step import validation_of
from edgefirst_assets.results.opening import results_in
from edgefirst_assets.storage.hashing import signature
from edgefirst_assets.storage.memo import ReadOnlyMemo
from edgefirst_assets.storage.store import Store

_FEW_FRAMES = 5000  # up to this many, every request can afford a status check
_CHECK_SECONDS = 20
_REST = 15  # the pause between status checks, as a multiple of the last one's duration
_BUCKET_REST_SECONDS = 60  # the shortest pause with a bucket, since listing it costs money


class Watcher:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        config = load_config(config_path)
        self._memo = ReadOnlyMemo(Store(config.store).memo.folder)
        self.project = Project(config_path, config, Store(config.store, self._memo))
        # The last results that were seen, even while a run withholds them.
        self.catalog: Catalog | None = None
        self.is_published = False
        self.statuses: Statuses = {}
        self.stale: str | None = None
        self._seen: object = None
        self._warmed: Catalog | None = None
        self._due = 0.0
        self._reloading, self._checking = threading.Lock(), threading.Lock()

    @property
    def notice(self) -> str:
        """The reason that the displayed results may be out of date, or an empty string."""
        if not self.is_published:
            return (
                "These are earlier results: a run is due or under way, or the last one failed."
                if self.catalog
                else ""
            )
        return (
            f"These results are stale: {self.stale}. `edgefirst-assets run` brings them up to date."
            if self.stale
            else ""
        )

    @property
    def failures(self) -> dict[str, str]:
        """The error of each failed session, from the last status check or, before it, from the results."""
        rows = {name: status.to_row() for name, status in self.statuses.items()}
        rows = rows or {
            each.name: each.to_json() for each in (self.catalog.result.sessions if self.catalog else ())
        }
        return {name: row["reason"] for name, row in rows.items() if row["state"] == State.FAILED}

    def refresh(self, *, patient: bool = False) -> None:
        """Reload the results, and check the status if that is cheap.

        Checking a large archive takes seconds, so only a `patient` caller waits for it.
        """
        self._reload()
        frames = sum(each.frames for each in self.catalog.sessions.values()) if self.catalog else 0
        is_cheap = frames <= _FEW_FRAMES and not self.project.config.reads_a_bucket
        if (is_cheap or (patient and time.monotonic() >= self._due)) and self._checking.acquire(is_cheap):
            try:
                self._check_status()
            finally:
                self._checking.release()

    def _reload(self) -> None:
        with self._reloading:
            store = self.project.store
            try:
                seen = signature((store.validation / "metrics.json").stat())
                if seen != self._seen:
                    results = results_in(store)
                    if self.catalog is None or results.id is None or results.id != self.catalog.results.id:
                        self.catalog = Catalog(results)
                    self._seen, self.stale, self._due = seen, None, 0
                self.is_published = True
            except (OSError, StoreError):
                self.is_published = False

    def _check_status(self) -> None:
        started = time.monotonic()
        try:
            config = load_config(self._config_path)
            if config.store != self.project.store.root:
                self._memo = ReadOnlyMemo(Store(config.store).memo.folder)
                self.catalog, self._seen = None, None
            self.project = project = Project(self._config_path, config, Store(config.store, self._memo))
            self.statuses = get_status(project, wait_to_settle=False, deadline=started + _CHECK_SECONDS)
            self.stale = validation_of(project_plan(project, self.statuses)).what_changed()
        except TimeoutError:
            # A bucket is slow to list whether or not it has changed.
            self.stale = None if config.has_sessions_in_a_bucket else "many files are new or changed"
        except (EdgeFirstError, OSError) as error:
            self.stale = str(error).removesuffix(".")
        rest = max(
            _REST * (time.monotonic() - started), _BUCKET_REST_SECONDS * self.project.config.reads_a_bucket
        )
        self._due = time.monotonic() + rest

    def warm_up(self) -> None:
        """Preload the objects that the first pages need. Errors are ignored here; those pages show them."""
        self._reload()
        catalog = self.catalog
        if catalog is not None and catalog is not self._warmed:
            self._warmed = catalog
            with contextlib.suppress(EdgeFirstError):
                catalog.warm_up()
