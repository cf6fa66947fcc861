"""Work out the coverage from the config and the sessions: what was left out, with any gaps and warnings.

Pooling adds the part that depends on the models.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

from edgefirst_assets.captures.filenames import to_nfc
from edgefirst_assets.captures.files.settings import matches
from edgefirst_assets.config import Config, Gate, is_training
from edgefirst_assets.metrics.coverage import Coverage, gap, warning
from edgefirst_assets.metrics.state.vocabulary import ClassSettings
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import predictions_name, session_metrics_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus
from edgefirst_assets.pipeline.validation.leaks import Leaks
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import counted, near_miss, some_of

Sessions = Mapping[str, SessionFacts]


def project_coverage(project: Project, statuses: Mapping[str, SessionStatus]) -> Coverage:
    config = project.config
    sessions = {name: status.facts for name, status in statuses.items() if status.facts}
    labelled = {name: facts for name, facts in sessions.items() if facts.labelled}
    entries = (
        *(warning(f"`{name}`: {text}") for name, model in project.models.items() for text in model.warnings),
        *_outside_sessions(project, has_unlabelled=len(labelled) < len(sessions)),
        *_sessions(config, sessions),
        *_prediction_warnings(project, statuses),
        _frames(config, labelled),
        *_corrections(project, sessions),
        _hidden_objects(project, statuses),
        *_groups(config, labelled),
        *_classes(project, labelled),
        *_pairing(project),
    )
    return sum(entries, Coverage())


def nothing_to_score(project: Project, statuses: Mapping[str, SessionStatus], leaks: Leaks) -> list[str]:
    if project.models and leaks.left_out and not leaks.scored:
        return [
            "No labelled frame is left to score, because each is also a training frame or was used to "
            "calibrate. Add sessions that the model has not seen."
        ]
    labelled = [status.facts for status in statuses.values() if status.facts and status.facts.labelled]
    if not project.models or not labelled or any(facts.scored_frames(project.config) for facts in labelled):
        return []
    present = sorted({group or "(none)" for facts in labelled for group, _, _ in facts.labelled_groups})
    return [
        f"No labelled frame is left to score: the frames' groups are {', '.join(present)}. "
        f"List those to score under `groups` in {project.config_path.name}."
    ]


def _outside_sessions(project: Project, *, has_unlabelled: bool) -> Iterator[Coverage]:
    if loose := project.loose_files:
        sentence = (
            f"The sessions folder holds {some_of(loose)}, which no session reads. Put frames and their "
            "labels in a folder of their own, unpack archives other than ZIP, and move the rest away."
        )
        # Any of them may be the labels of a session that seems to have none.
        yield gap("sessions", sentence) if has_unlabelled else warning(sentence)
    for pattern in project.config.session:
        if not any(matches(name, [to_nfc(pattern)]) for name in project.sessions):
            yield warning(
                f'[session."{pattern}"] matches no session name. Correct the pattern, or remove it.'
            )


def _prediction_warnings(project: Project, statuses: Mapping[str, SessionStatus]) -> Iterator[Coverage]:
    """Yield the warnings from importing and scoring predictions, each once for all its sessions."""
    sessions: dict[tuple[str, str], list[str]] = defaultdict(list)
    for model in project.models:
        for status in statuses.values():
            for step in filter(status.current, (predictions_name(model), session_metrics_name(model))):
                for note in status.steps[step].step.output.require().summary.get("warnings", ()):
                    sessions[model, note].append(status.name)
    for (model, note), names in sessions.items():
        yield warning(f"`{model}`, in {some_of(names)}: {note}")


def _sessions(config: Config, sessions: Sessions) -> Iterator[Coverage]:
    by_gap: dict[str, list[str]] = defaultdict(list)
    copies: dict[str, list[str]] = defaultdict(list)
    for name, facts in sessions.items():
        if facts.coverage.gap:
            by_gap[facts.coverage.gap].append(name)
        if facts.scored_frames(config):
            copies[facts.pixels_in_scored_groups(config)].append(name)
    for reason, names in by_gap.items():
        yield gap(
            "sessions", f"{'Each of the sessions' if names[1:] else 'Session'} {some_of(names)} {reason}"
        )
    for names in copies.values():
        if names[1:]:
            yield warning(
                f"The sessions {names[0]} and {names[1]}{' and others' if names[2:] else ''} hold the same "
                "frames, which count more than once in the metrics but add no evidence. Keep one."
            )
    unlabelled = [name for name, facts in sessions.items() if not facts.labelled]
    yield Coverage(explained={"unlabelled_sessions": len(unlabelled)})
    if unlabelled and config.gate and config.gate.require_labels:
        yield gap(
            "sessions",
            f"`require_labels` is set, and there are no labels for {counted(len(unlabelled), 'session')}: "
            f"{some_of(unlabelled)}. Add them, or remove `require_labels`.",
        )


def _frames(config: Config, labelled: Sessions) -> Coverage:
    explained: Counter[str] = Counter()
    for facts in labelled.values():
        for group, frames, _ in facts.labelled_groups:
            if not config.scores_group(group):
                explained["training_frames" if is_training(group) else "frames_of_other_groups"] += frames
        coverage = facts.coverage
        explained.update(
            excluded_frames=facts.excluded,
            unlabelled_frames=coverage.left_out,
            skipped_frames=coverage.skipped,
            background_images=sum(
                count for group, count in coverage.background if config.scores_group(group)
            ),
        )
    return Coverage(explained=explained)


def _corrections(project: Project, sessions: Sessions) -> Iterator[Coverage]:
    config, prelabelled, explained = project.config, Counter[str](), Counter[str]()
    for name, facts in sessions.items():
        if stale := facts.coverage.stale_corrections:
            yield gap(
                "frames",
                f"Session {name} has {counted(stale, 'correction')} for frames or labels that have changed "
                f"since. `edgefirst-assets status {shlex.quote(name)}` names them, with the remedy.",
            )
        for group, model, frames, labels in facts.corrected:
            if config.scores_group(group):
                explained.update(corrected_frames=frames, model_labels=labels)
                prelabelled.update({model: frames} if model else {})
            elif not facts.labelled:  # `_frames` counts those of the other sessions
                explained.update(training_frames=frames)
    yield Coverage(explained=explained)
    for model, frames in sorted(prelabelled.items()):
        yield warning(
            f"The labels of {counted(frames, 'scored frame')} began as pre-labels of `{model}`. People "
            "overlook what a pre-label misses, which flatters that model. "
            "For a test set, pick with --no-prelabels."
        )
    for name in project.orphaned_corrections:
        yield warning(
            f"{project.corrections.path_of(name)} is for a session that does not exist. If the session was "
            "renamed, rename the file too."
        )


def _hidden_objects(project: Project, statuses: Mapping[str, SessionStatus]) -> Coverage:
    """Count the labelled objects that a `window` or an ignore zone hides, for the model that loses most."""
    most: Counter[str] = Counter()
    for name, model in project.models.items():
        step = session_metrics_name(name)
        affected = (each for each in statuses.values() if model.config.window or each.zones.ignore_zones)
        stamps = (each.steps[step].step.output.require() for each in affected if each.current(step))
        most |= sum((Counter(stamp.summary["hidden"]) for stamp in stamps), Counter[str]())
    return Coverage(explained=most)


def _groups(config: Config, labelled: Sessions) -> Iterator[Coverage]:
    present = {
        group for facts in labelled.values() for group, _, _ in facts.labelled_groups if group is not None
    }
    unlisted = sorted(group for group in present if not config.scores_group(group))
    for name in _without(config.groups or (), present):
        # `val`, `valid` and `validation` are one split by three names.
        key = class_key(name)
        longer = (
            each for each in unlisted if key.startswith(class_key(each)) or class_key(each).startswith(key)
        )
        yield _listed_without_data("groups", name, near_miss(name, unlisted) or next(longer, None))


def _classes(project: Project, labelled: Sessions) -> Iterator[Coverage]:
    if project.vocabulary is None:
        return
    resolve = ClassSettings(None, (), project.config.aliases).resolve
    listed = [resolve(name) for name in project.vocabulary]
    used = sorted({name for facts in labelled.values() for name in facts.used_classes})
    if not used or any(facts.bare_numbers for facts in labelled.values()):
        # Pixels and bare numbers name no class, so any that is declared may be in use.
        used = sorted({*used, *_known_classes(project, labelled, resolve)})
    unlisted = _without(used, listed)
    unknown = _without(listed, _known_classes(project, labelled, resolve))
    for name in _without(listed, used):
        yield _listed_without_data("classes", name, near_miss(name, unlisted) if name in unknown else None)
    yield Coverage(explained={"unlisted_classes": len(unlisted)})


def _known_classes(project: Project, labelled: Sessions, resolve: Callable[[str], str]) -> set[str]:
    declared = {name for facts in labelled.values() for name in (*facts.classes, *facts.semantic_labels)}
    return declared | {resolve(name) for model in project.models.values() for name in model.classes}


def _listed_without_data(setting: Literal["groups", "classes"], name: str, meant: str | None) -> Coverage:
    """Report a listed name that has no data. It is a gap if a similar name, `meant`, is left out."""
    if meant is None:
        return warning(f"`{setting}` lists `{name}`, which no labelled frame has yet.")
    return gap(
        setting,
        f"`{setting}` lists `{name}`, which no labelled frame has, and leaves out `{meant}`. "
        f"Correct it, or remove it from `{setting}`.",
    )


def _without(names: Collection[str], others: Collection[str]) -> list[str]:
    keys = set(map(class_key, others))
    return [name for name in names if class_key(name) not in keys]


def _pairing(project: Project) -> Iterator[Coverage]:
    gate = project.config.gate
    for name in gate.candidates if gate else ():
        if gate and gate.baseline:
            yield from _pair(project, gate, project.models[name], project.models[gate.baseline])


def _pair(project: Project, gate: Gate, candidate: ModelSpec, baseline: ModelSpec) -> Iterator[Coverage]:
    both = f"`{candidate.name}` and `{baseline.name}`"
    if candidate.name in project.candidates_that_are_the_baseline:
        origin = candidate.location.name if candidate.location else f"made from `{candidate.config.from_}`"
        yield gap(
            "results",
            f"{both} are both {origin}, with the same settings, so nothing is compared. "
            "Correct the path of one of them.",
        )
    # A window hides the ground truth outside it, so a smaller one would hide a model's misses.
    if candidate.config.window != baseline.config.window and any(
        rule.max_drop is not None for rule in gate.rules
    ):
        window = list(baseline.config.window or candidate.config.window or ())
        yield gap(
            "results",
            f"{both} are scored on different ground truth, so `max_drop` cannot compare them. "
            f"Give both the same `window`, such as window = {window}.",
        )
