"""Measuring the rules that need no labels, on all footage."""

from collections.abc import Mapping
from dataclasses import replace

from edgefirst_assets.config import Gate
from edgefirst_assets.metrics.account import Account
from edgefirst_assets.metrics.evidence.vocabulary import ClassSettings
from edgefirst_assets.metrics.gate.measurements import Measurer, unmeasured
from edgefirst_assets.metrics.gate.witness import Witness, standing_of
from edgefirst_assets.metrics.pooling.footage import Footage, FootagePool, pool_footage
from edgefirst_assets.metrics.tasks.footage import FLICKER, FOOTAGE_METRICS
from edgefirst_assets.metrics.tasks.registry import family_of

_NO_SEQUENCE = "No frame is part of a sequence, such as a video or evenly numbered images. Remove the rule."


def uses_footage(gate: Gate) -> bool:
    return any(rule.metric in FOOTAGE_METRICS for rule in gate.rules)


def with_footage(
    witnesses: Mapping[str, Witness], gate: Gate, footage: Footage, settings: ClassSettings
) -> dict[str, Witness]:
    """The witnesses of the gate's models, with these rules' measurements and metrics."""
    pools = pool_footage(footage, list(witnesses), gate.baseline)
    # A session that one model lacks is left out for all, so it puts every model's figures in doubt.
    doubts = tuple(dict.fromkeys(doubt for name in witnesses for doubt in footage.doubts.get(name, ())))
    return {name: _measured(each, gate, pools[name], doubts, settings) for name, each in witnesses.items()}


def _measured(
    witness: Witness, gate: Gate, pool: FootagePool, doubts: tuple[str, ...], settings: ClassSettings
) -> Witness:
    measurer = Measurer(witness.name, pool, gate, [session.name for session in pool.sessions], settings)
    rules, metrics, frames = list(witness.rules), dict(witness.metrics), 0
    for index, rule in enumerate(gate.rules):
        if (evidence := pool.evidence_for(family := family_of(rule.metric))) is None:
            continue
        is_moot = rule.metric == FLICKER and len(pool.frames) and not len(evidence.frames)
        measured = unmeasured(rule, _NO_SEQUENCE) if is_moot else measurer.measure(rule)
        rules[index] = replace(measured, doubts=(*doubts, *measured.doubts))
        metrics |= family.evaluate(evidence, pool.threshold, [rule.metric])
        frames = max(frames, len(evidence.frames))
    is_ranked = gate.rules[0].metric in FOOTAGE_METRICS and witness.name in gate.candidates
    return replace(
        witness,
        rules=rules,
        metrics=metrics,
        account=witness.account + Account(explained={"footage_frames": frames}),
        standing=standing_of(measurer, gate, rules[0])
        if is_ranked and gate.candidates[1:]
        else witness.standing,
    )
