"""Measuring the rules that need no labels, on all footage."""

from collections.abc import Mapping
from dataclasses import replace

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.coverage import Coverage
from edgefirst_assets.metrics.gate.measurements import Measurer, unmeasured
from edgefirst_assets.metrics.gate.model_summary import ModelSummary, rank_measurement
from edgefirst_assets.metrics.pooling.footage import Footage, FootagePool, pool_footage
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.metrics.tasks.footage import FLICKER, FOOTAGE_METRICS
from edgefirst_assets.metrics.tasks.registry import family_of

_NO_SEQUENCE = "No frame is part of a sequence, such as a video or evenly numbered images. Remove the rule."


def uses_footage(gate: Gate) -> bool:
    return any(rule.metric in FOOTAGE_METRICS for rule in gate.rules)


def with_footage(
    summaries: Mapping[str, ModelSummary], gate: Gate, footage: Footage, settings: ClassSettings
) -> dict[str, ModelSummary]:
    """Return the models' summaries with the measurements and metrics of the footage rules added."""
    pools = pool_footage(footage, list(summaries), gate.baseline)
    # A session that one model lacks is left out for all, so it puts every model's figures in doubt.
    doubts = tuple(dict.fromkeys(doubt for name in summaries for doubt in footage.doubts.get(name, ())))
    return {name: _measured(each, gate, pools[name], doubts, settings) for name, each in summaries.items()}


def _measured(
    summary: ModelSummary, gate: Gate, pool: FootagePool, doubts: tuple[str, ...], settings: ClassSettings
) -> ModelSummary:
    measurer = Measurer(summary.name, pool, gate, [session.name for session in pool.sessions], settings)
    rules, metrics, frames = list(summary.rules), dict(summary.metrics), 0
    for index, rule in enumerate(gate.rules):
        if (state := pool.state_for(family := family_of(rule.metric))) is None:
            continue
        is_moot = rule.metric == FLICKER and len(pool.frames) and not len(state.frames)
        measured = unmeasured(rule, _NO_SEQUENCE) if is_moot else measurer.measure(rule)
        rules[index] = replace(measured, doubts=(*doubts, *measured.doubts))
        metrics |= family.evaluate(state, pool.threshold, [rule.metric])
        frames = max(frames, len(state.frames))
    is_ranked = gate.rules[0].metric in FOOTAGE_METRICS and summary.name in gate.candidates
    return replace(
        summary,
        rules=rules,
        metrics=metrics,
        coverage=summary.coverage + Coverage(explained={"footage_frames": frames}),
        standing=rank_measurement(measurer, gate, rules[0])
        if is_ranked and gate.candidates[1:]
        else summary.standing,
    )
