"""The two outputs that cover all sessions: the table of their states, and the validation metrics."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.hashing import hash_value
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Step, Work
from edgefirst_assets.pipeline.survey import SessionStatus, survey
from edgefirst_assets.store import Stamp, check_format

SYNCED_SESSIONS = "synced_sessions"
VALIDATION_METRICS = "validation_metrics"


class SessionsStep(Step):
    """One row per session."""

    def __init__(self, project: Project, statuses: Mapping[str, SessionStatus]) -> None:
        super().__init__(project, SYNCED_SESSIONS, None, project.store.synced_sessions)
        self._rows = [status.to_row() for status in statuses.values()]

    def inputs(self) -> dict[str, str]:
        return {"sessions": hash_value(self._rows)}

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        import polars as pl

        from edgefirst_assets.schema import SESSIONS
        from edgefirst_assets.tables import write_table

        stamp = Stamp(inputs, {"rows": len(self._rows)})
        write_table(target, [pl.DataFrame(self._rows, SESSIONS)], stamp)
        return stamp, Work()


class ValidationStep(Step):
    """Surveys the sessions when its inputs are first needed, which is under the lock, unless given one."""

    def __init__(
        self, project: Project, *, wait_to_settle: bool, statuses: Mapping[str, SessionStatus] | None = None
    ) -> None:
        super().__init__(project, VALIDATION_METRICS, None, project.store.metrics)
        self.wait_to_settle = wait_to_settle
        self._statuses = statuses

    @property
    def statuses(self) -> Mapping[str, SessionStatus]:
        if self._statuses is None:
            self._statuses = survey(self.project, wait_to_settle=self.wait_to_settle)
        return self._statuses

    def settings_inputs(self) -> dict[str, str]:
        project, config = self.project, self.project.config
        models = [
            [name, model.threshold, model.audit, model.warnings] for name, model in project.models.items()
        ]
        return {
            "models": hash_value(models),
            "classes": hash_value([project.vocabulary, config.aliases]),
            "settings": hash_value([config.groups, config.max_excluded, config.frame_stride, config.columns]),
            "gate": hash_value(config.gate and config.gate.model_dump(mode="json")),
            "release": hash_value(pooling_release()),
        }

    def inputs(self) -> dict[str, str]:
        published = self.project.store.validation / "metrics.json"
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            check_format(self.project.store.memo.of_file("formats", published, _format_of), published)
        digests = {name: status.digest for name, status in self.statuses.items()}
        return {"sessions": hash_value(digests), **self.settings_inputs()}

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.validating import build_validation

        return build_validation(target, inputs, self)


def _format_of(path: Path) -> Any:
    return json.loads(path.read_bytes())["format"]
