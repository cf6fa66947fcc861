"""Converting a validation into its history entry."""

from collections.abc import Mapping
from typing import Any

from edgefirst_assets.metrics.results import ModelResult, Validation
from edgefirst_assets.results.history import ModelRecord, Run, SessionRecord
from edgefirst_assets.storage.hashing import hash_value


def model_record(
    model: ModelResult, sessions: Mapping[str, SessionRecord], model_hash: str = ""
) -> ModelRecord:
    return ModelRecord(
        hash=model_hash,
        threshold=model.threshold,
        class_thresholds=model.class_thresholds,
        tasks=model.tasks,
        classes=model.classes,
        metrics=model.metrics,
        sessions=dict(sessions),
    )


def run_of(
    validation: Validation,
    sessions: Mapping[str, Mapping[str, SessionRecord]],
    *,
    model_hashes: Mapping[str, str],
    data_hash: str,
    settings: Mapping[str, Any],
    complete: bool,
) -> Run:
    """Build the history entry, which gets its id from the history later. `sessions` is keyed by model."""
    gate = validation.gate
    models = {
        name: model_record(model, sessions[name], model_hashes[name])
        for name, model in validation.models.items()
    }
    run = Run(
        verdict=gate and gate.verdict,
        complete=complete,
        verdicts={each.candidate: each.verdict for each in validation.gates},
        baseline=gate and gate.baseline,
        sequential=bool(gate and gate.sequential),
        scope=gate.scope if gate else "field",
        set=settings.get("set"),
        sessions=validation.coverage.sessions,
        frames=validation.coverage.frames,
        data_hash=data_hash,
        settings_hash=hash_value(settings),
        settings=dict(settings),
        models=models,
    )
    said = [validation.coverage.line, gate and gate.reasons]
    return run.model_copy(update={"result_hash": hash_value([run.model_dump(mode="json"), said])})


def repeated_look_warnings(run: Run, earlier: list[Run]) -> list[str]:
    """Return a warning for each candidate that was judged against this baseline on fewer sessions."""

    def is_same(name: str | None, old: Run, old_name: str | None) -> bool:
        if name is None or old_name is None:
            return name == old_name
        ours, theirs = run.models[name].sessions, old.models[old_name].sessions
        shared = ours.keys() & theirs.keys()
        return bool(shared) and all(
            ours[each].predictions_key == theirs[each].predictions_key for each in shared
        )

    warnings = []
    for name in () if run.sequential or run.scope == "recorded" else run.verdicts:
        looks = [
            old.sessions
            for old in earlier
            if old.sessions < run.sessions and is_same(run.baseline, old, old.baseline)
            if any(is_same(name, old, candidate) for candidate in old.verdicts)
        ]
        if looks:
            warnings.append(
                f"`{name}` has been judged before on fewer sessions ({max(looks):,}, and now "
                f"{run.sessions:,}). Judging again as sessions arrive makes a wrong ship verdict likelier "
                "than the intervals say. Set sequential = true under [gate], or judge one frozen set only."
            )
    return warnings
