"""The trend of one metric over the runs in the history."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.tasks.registry import main_metric
from edgefirst_assets.report.focus import rules_by_urgency
from edgefirst_assets.report.lineup import ReportModel
from edgefirst_assets.results.comparing import changed_settings, shown
from edgefirst_assets.results.history import Run
from edgefirst_assets.text.wording import some_of

_MAX_RUNS = 30
_MIN_SPAN = 0.02  # so that noise does not fill the chart
_OUTCOMES = {"ship": "pass", "block": "fail"}


@dataclass(frozen=True)
class RunRow:
    run: Run
    values: list[float | None]  # of each model
    changes: list[str]  # what differs from the run before

    @property
    def outcome(self) -> str:
        return _OUTCOMES.get(self.run.verdict or "", "inconclusive" if self.run.verdict else "none")


@dataclass(frozen=True)
class RunTrend:
    metric: str
    rows: list[RunRow]
    total: int
    low: float
    high: float

    def height(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def run_trend(runs: Sequence[Run], validation: Validation, models: Sequence[ReportModel]) -> RunTrend | None:
    """Return the trend of the most urgent rule's metric on all frames, or None for the first run."""
    gated = (rule.metric for rule in rules_by_urgency(validation))
    metric = next(gated, main_metric(models[0].result.metrics) if models else None)
    if len(runs) < 2 or metric is None:
        return None
    rows = [
        RunRow(
            run,
            [
                run.models[each.name].metrics.get(metric) if each.name in run.models else None
                for each in models
            ],
            _changes(before, run) if before else [],
        )
        for before, run in zip([None, *runs], runs, strict=False)
    ][-_MAX_RUNS:]
    values = [value for row in rows for value in row.values if value is not None] or [0]
    margin = max(_MIN_SPAN, max(values) - min(values)) / 4
    return RunTrend(metric, rows, len(runs), max(0, min(values) - margin), max(values) + margin)


def _changes(before: Run, run: Run) -> list[str]:
    def results(each: Run, name: str) -> object:
        """Return the model's prediction keys on the sessions of both runs. A new model always differs."""
        if name not in before.models:
            return each is run
        shared = sorted(before.models[name].sessions.keys() & run.models[name].sessions.keys())
        return [each.models[name].sessions[session].predictions_key for session in shared]

    changes = [name for name in run.models if results(before, name) != results(run, name)]
    changes += ["data"] * (before.data_hash != run.data_hash)
    settings = [
        f"{each.name} from {shown(each.before)} to {shown(each.after)}"
        for each in changed_settings(before, run)
        if not each.name.endswith(".hash")  # the model is named already
    ]
    return changes + ([some_of(settings)] if settings else [])
