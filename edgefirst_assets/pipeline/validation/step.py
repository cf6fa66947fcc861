"""The metrics over all sessions, the verdict and the report."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.invalidation import (
    check_results_format,
    has_notice,
    remove_results,
    removing_results_on_failure,
    restore_results,
)
from edgefirst_assets.pipeline.names import ANNOTATIONS, SYNCED_SESSIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.project_step import ProjectPlan, ProjectStep
from edgefirst_assets.pipeline.status import StepStatus, get_step_statuses
from edgefirst_assets.pipeline.step import Built, Link, Markdown, Step
from edgefirst_assets.pipeline.stored import StoredFile, Work, changed_inputs
from edgefirst_assets.results.history import History
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.text.wording import some_of

_FROM_SESSIONS = ("sessions", "other steps")  # the inputs that change with any session


class ValidationStep(ProjectStep):
    name = VALIDATION_METRICS
    description = "One row per model, slice and metric, pooled over the current sessions, and the verdict."
    group = "metrics"
    path = "validation_metrics/metrics.arrow"

    wants_report = True
    _add_report: Callable[[Stamp], Stamp]

    def __init__(self, plan: ProjectPlan) -> None:
        super().__init__(plan)
        self.upstream = SYNCED_SESSIONS, *plan.final_steps

    @cached_property
    def shown_steps(self) -> dict[str, StepStatus]:
        """The project's other steps, which are reported beside the verdict."""
        return get_step_statuses(self.plan, steps_before_the_verdict(self.plan))

    def settings_inputs(self) -> dict[str, str]:
        project, config, log = self.project, self.project.config, TuningLog(self.project.store)
        models = [
            [name, model.config.threshold, model.config.sparse, model.classes, model.audit, model.warnings]
            for name, model in project.models.items()
        ]
        return {
            "models": hash_value(models),
            "classes": hash_value([project.vocabulary, config.aliases]),
            "settings": hash_value([config.groups, config.max_excluded, config.frame_stride, config.columns]),
            "gate": hash_value(
                config.gate
                and [config.gate.model_dump(mode="json"), project.candidates_that_are_the_baseline]
            ),
            "loose files": hash_value(
                [project.loose_files, list(config.session), project.orphaned_corrections]
            ),
            "set": hash_value(
                [config.set, project.frozen and project.frozen.model_dump(), project.departures_from_set]
            ),
            "tuning": hash_value(
                [
                    log.calibration_contents(),
                    *(log.sessions_behind(each.thresholds) for each in project.models.values()),
                ]
            ),
            "release": hash_value(pooling_release()),
            "other steps": hash_value(
                {name: [each.state, each.key, each.reason] for name, each in self.shown_steps.items()}
            ),
        }

    def own_inputs(self) -> dict[str, str]:
        check_results_format(self.project.store)
        digests = {name: status.digest for name, status in self.plan.statuses.items()}
        picks = hash_value(self._copied_picks())
        return {"sessions": hash_value(digests), "picks": picks, **self.settings_inputs()}

    def _copied_picks(self) -> dict[str, list[str]]:
        """Return, by scored session, the content hashes of its frames that `pick` wrote for training.

        Only these are part of the key, so that a new pick does not withdraw the verdict.
        """
        project, copies = self.project, {}
        picks = [each for each in project.corrections.picked_frames() if each.purpose == "train"]
        for name, status in self.plan.statuses.items():
            if picks and status.is_scored(project.config) and (table := status.current(ANNOTATIONS)):
                contents = project.store.memo.of_file("labelled-contents", table, _labelled_contents)
                images = {each.image_hash for each in picks if each.session != name}
                if found := images.intersection(contents):
                    copies[name] = sorted(found)
        return copies

    def why_stale(self, inputs: dict[str, str]) -> str | None:
        if not has_notice(self.project.store):
            return super().why_stale(inputs)
        earlier = StoredFile(self.project.store, self.project.store.stash / self.output.path.name).stamp()
        changed = earlier and earlier.inputs != inputs and changed_inputs(inputs, earlier.inputs)
        return changed or "the last run has not finished, or failed"

    def what_changed(self) -> str | None:
        """Return why the verdict is stale, with the sessions that have changed, or None if it is current."""
        inputs = self.inputs()
        reason, stamp = self.why_stale(inputs), self.output.stamp()
        if reason is None or stamp is None:
            return reason
        judged, statuses = stamp.summary["sessions"], self.plan.statuses
        changed = {
            name: each for name, each in statuses.items() if judged.get(name, each.digest) != each.digest
        }
        settings = [
            key for key in inputs if inputs[key] != stamp.inputs.get(key) and key not in _FROM_SESSIONS
        ]
        changes = [
            *([f"{', '.join(settings)} changed"] if settings else []),
            *(f"{name} is gone" for name in judged if name not in statuses),
            *(f"{name} is new" for name in statuses if name not in judged),
            *(f"{name} ({each.reason.removesuffix('.')})" for name, each in changed.items() if each.reason),
        ]
        return some_of(changes or [f"{name} changed" for name in changed]) or reason

    def why_build(self, inputs: dict[str, str]) -> str | None:
        restore_results(self.project.store, inputs)
        earlier = StoredFile(self.project.store, self.project.store.stash / self.output.path.name).stamp()
        if earlier is not None:
            return changed_inputs(inputs, earlier.inputs)
        if reason := self.why_stale(inputs):
            return reason
        stamp = self.output.require()
        is_kept = History(self.project.store).has(stamp.summary["run"], "report.html")
        return None if has_report(stamp) and is_kept else "the report is missing"

    @contextlib.contextmanager
    def handling_errors(self) -> Iterator[None]:
        with removing_results_on_failure(self.project.config_path), super().handling_errors():
            yield

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        remove_results(self.project.store)
        from edgefirst_assets.pipeline.validation.builder import build_validation

        stamp, self._add_report = build_validation(
            target, inputs, self.project, self.plan.statuses, self.shown_steps, self._copied_picks()
        )
        return stamp, Work()

    def finish(self, stamp: Stamp) -> Stamp:
        """Add the report. The verdict is already published, so a fault in the report cannot block it."""
        return self._add_report(stamp) if self.wants_report else stamp

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.metrics.results import METRIC_COLUMNS
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(METRIC_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        folder, headlines = self.project.store.validation, Conclusion.of(built.stamp).headlines
        explorer, run = self.project.config.explorer_url, built.stamp.summary["run"]
        return {
            "summary": Markdown((folder / "summary.md").read_text(encoding="utf-8")),
            "explorer": Link(f"{explorer}/runs/{run}"),
            "report": Link(f"{explorer}/history/{run}/report.html"),
            **{f"{model} {name}": value for model in headlines for name, value in headlines[model].items()},
            "report_file": folder / "report.html",
            "curves": Markdown(built.stamp.summary.get("curves", "")),
        }


def _labelled_contents(annotations: Path) -> list[str]:
    from edgefirst_assets.storage.tables import read_table

    return read_table(annotations, ["content", "labelled"]).filter("labelled")["content"].unique().to_list()


def validation_of(plan: ProjectPlan) -> ValidationStep:
    step = plan.steps[VALIDATION_METRICS]
    assert isinstance(step, ValidationStep)
    return step


def steps_before_the_verdict(plan: ProjectPlan) -> list[Step]:
    """Return the project steps other than `synced_sessions`, the verdict and those downstream of it."""
    later = {VALIDATION_METRICS}
    for name, step in plan.steps.items():
        later |= {name} if later.intersection(step.upstream) else set()
    return [step for name, step in plan.steps.items() if name not in {*later, SYNCED_SESSIONS}]


def has_report(stamp: Stamp) -> bool:
    return "curves" in stamp.summary
