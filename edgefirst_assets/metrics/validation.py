"""From every session's records to each model's metrics and the gate's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from edgefirst_assets.config import Gate
from edgefirst_assets.memo import Memo
from edgefirst_assets.metrics import diagnostics
from edgefirst_assets.metrics.evaluation import evaluate
from edgefirst_assets.metrics.gate import judge_gate
from edgefirst_assets.metrics.losses import compare_outcomes, object_outcomes
from edgefirst_assets.metrics.measurements import Measurement, measure_rules
from edgefirst_assets.metrics.pooling import Pool, ScoredModel, ScoredSession, pool_model
from edgefirst_assets.metrics.results import GateResult, Metrics, ModelResult, Validation
from edgefirst_assets.metrics.settings import check_gate
from edgefirst_assets.metrics.slice_memo import SliceMemo
from edgefirst_assets.metrics.slices import all_slices, hidden_attributes
from edgefirst_assets.metrics.vocabulary import ClassSettings
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.text import counted

_HOPELESS = 0.005
_SUMMARY = {
    "box": ("ap", "ap50", "precision", "recall", "false_alarms_per_frame"),
    "mask": ("ap", "ap50"),
    "semantic": ("miou", "pixel_accuracy"),
    "class": ("top1", "top5"),
}


def validate(
    models: Sequence[ScoredModel],
    *,
    vocabulary: Sequence[str] | None,
    declared: Sequence[str],
    aliases: Mapping[str, str],
    gate: Gate | None,
    incomplete: Sequence[str],
    memo: Memo | None = None,
) -> Validation:
    """Pool each model in turn, and judge the gate.

    `vocabulary` is the `classes` setting and `declared` the sessions' own classes. `incomplete` are
    sentences on failed or missing sessions: with any, the gate does not say ship.
    """
    settings = ClassSettings(vocabulary, declared, aliases)
    judging = _Judging(gate, models, settings) if gate else None
    results = {}
    for model in models:
        if not model.sessions:
            results[model.name] = ModelResult(model.name, model.threshold, frames=0)
            continue
        pool = pool_model(model, settings)
        results[model.name] = _model_result(model.name, pool, memo)
        if judging:
            judging.measure(model.name, pool)
        del pool  # or two pools would be in memory while the next is read
    return Validation(results, judging.verdict(incomplete) if judging else None)


def session_summary(path: Path, threshold: float) -> dict[str, float]:
    """A few headline numbers of one session's records, over every class that is labelled or predicted."""
    model = ScoredModel("", threshold, (), [ScoredSession("", path, {})])
    pool = pool_model(model, ClassSettings(None, (), {}), every_class=True)
    return {
        name: value
        for task, evidence in pool.evidence.items()
        for name, value in evaluate(evidence, task, threshold, _SUMMARY[task]).items()
        if value is not None
    }


def _model_result(name: str, pool: Pool, memo: Memo | None) -> ModelResult:
    result = ModelResult(
        name,
        pool.threshold,
        len(pool.frames),
        tasks=list(pool.evidence),
        classes=pool.classes,
        errors=pool.errors,
        warnings=pool.warnings + hidden_attributes(pool),
        latency=diagnostics.latency(pool),
    )
    if not pool.evidence:
        return result
    families = pool.evidence | ({"validator": pool.evidence["box"]} if "box" in pool.evidence else {})
    metrics: Metrics = {}
    coco = pool.coco
    for values in parallel_map(
        lambda family: evaluate(families[family], family, pool.threshold, coco=coco.get(family)), families
    ):
        metrics |= values
    return replace(
        result,
        metrics=metrics,
        warnings=result.warnings + _hopeless(metrics),
        slices=all_slices(pool, metrics, SliceMemo(memo, name, pool) if memo else None),
        curves=diagnostics.curves(pool),
        confusion=diagnostics.confusion(pool),
        worst_frames=diagnostics.worst_frames(pool),
    )


def _hopeless(metrics: Metrics) -> list[str]:
    """As a baseline, a model that is fed the wrong pixels would let any candidate pass."""
    names = ("box.ap50", "semantic.miou", "class.top1")
    return [
        f"It gets next to nothing right (`{name}` is {value:.4f}). Check its `labels` and preprocessing."
        for name in names
        if (value := metrics.get(name)) is not None and value < _HOPELESS
    ]


class _Judging:
    """Keeps the little that the verdict needs of the candidate's and the baseline's pools."""

    def __init__(self, gate: Gate, models: Sequence[ScoredModel], settings: ClassSettings) -> None:
        check_gate(gate)
        self._gate, self._settings = gate, settings
        scored = {model.name: {session.name for session in model.sessions} for model in models}
        sessions = {name: scored.get(name, set()) for name in (gate.candidate, gate.baseline) if name}
        self._shared_sessions = set.intersection(*sessions.values())
        self._outcomes: dict[str | None, pl.DataFrame] = {}
        self._measurements: dict[str | None, list[Measurement]] = {
            name: [Measurement(problem=f"`{name}` has no scored session.")] * len(gate.rules)
            for name in sessions
        }
        self._gaps = []
        for name, own in sessions.items():
            if missing := sorted(set[str]().union(*sessions.values()) - own):
                self._gaps.append(
                    f"`{name}` has no results for {counted(len(missing), 'session')}, such as `{missing[0]}`."
                )

    def measure(self, name: str, pool: Pool) -> None:
        if name not in self._measurements:
            return
        self._measurements[name] = measure_rules(
            name, pool, self._gate, self._shared_sessions, self._settings
        )
        self._gaps += [f"`{name}`: {error}" for error in pool.errors]
        if self._gate.baseline and (outcomes := object_outcomes(pool)) is not None:
            self._outcomes[name] = outcomes

    def verdict(self, incomplete: Sequence[str]) -> GateResult:
        gate = self._gate
        candidate = self._measurements[gate.candidate]
        baseline = self._measurements.get(gate.baseline, [Measurement()] * len(gate.rules))
        result = judge_gate(gate, candidate, baseline, [*incomplete, *self._gaps])
        if gate.candidate not in self._outcomes or gate.baseline not in self._outcomes:
            return result
        lost, lost_count, gained = compare_outcomes(
            self._outcomes[gate.candidate], self._outcomes[gate.baseline]
        )
        return replace(result, lost=lost, lost_count=lost_count, gained_count=gained)
