"""The two outputs that cover all sessions: the table of their states, and the validation metrics."""

from collections.abc import Callable, Mapping
from pathlib import Path

from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.pipeline.planning.survey import SessionStatus, survey
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Outcome, Output, Step, Work, changed_inputs
from edgefirst_assets.pipeline.withdrawal import (
    check_results_format,
    has_notice,
    remove_results,
    restore_results,
    results_removed_on_failure,
)
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp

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
        from edgefirst_assets.storage.tables import write_table

        stamp = Stamp(inputs, {"rows": len(self._rows)})
        write_table(target, [pl.DataFrame(self._rows, SESSIONS)], stamp)
        return stamp, Work()


class ValidationStep(Step):
    """Surveys the sessions when its inputs are first needed, which is under the lock, unless given one."""

    _add_report: Callable[[Stamp], Stamp]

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
            [name, model.config.threshold, model.config.sparse, model.classes, model.audit, model.warnings]
            for name, model in project.models.items()
        ]
        return {
            "models": hash_value(models),
            "classes": hash_value([project.vocabulary, config.aliases]),
            "settings": hash_value([config.groups, config.max_excluded, config.frame_stride, config.columns]),
            "gate": hash_value(
                config.gate and [config.gate.model_dump(mode="json"), project.gate_compares_one_model]
            ),
            "release": hash_value(pooling_release()),
        }

    def inputs(self) -> dict[str, str]:
        check_results_format(self.project.store)
        digests = {name: status.digest for name, status in self.statuses.items()}
        return {"sessions": hash_value(digests), **self.settings_inputs()}

    def why_stale(self, inputs: dict[str, str]) -> str | None:
        return (
            "the last run has not finished, or failed"
            if has_notice(self.project.store)
            else super().why_stale(inputs)
        )

    def why_build(self, inputs: dict[str, str]) -> str | None:
        restore_results(self.project.store, inputs)
        earlier = Output(self.project.store, self.project.store.set_aside / self.output.path.name).stamp()
        if earlier is not None:
            return changed_inputs(inputs, earlier.inputs)
        return self.why_stale(inputs) or (
            None if has_report(self.output.require()) else "the report is missing"
        )

    def ensure(self) -> Outcome:
        with results_removed_on_failure(self.project.config_path):
            return super().ensure()

    def build(self, target: Path, inputs: dict[str, str], previous: Stamp | None) -> tuple[Stamp, Work]:
        remove_results(self.project.store)
        from edgefirst_assets.pipeline.builders.validation_metrics import build_validation

        stamp, self._add_report = build_validation(target, inputs, self.project, self.statuses)
        return stamp, Work()

    def finish(self, stamp: Stamp) -> Stamp:
        """The verdict is published by now, so no fault in the report can withhold it."""
        return self._add_report(stamp)


def has_report(stamp: Stamp) -> bool:
    return "curves" in stamp.summary
