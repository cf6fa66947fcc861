"""What only the project as a whole shows to be amiss, as sentences."""

from collections import defaultdict
from collections.abc import Mapping

from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.survey import SessionStatus


def nothing_to_score(project: Project, statuses: Mapping[str, SessionStatus]) -> list[str]:
    labelled = [status.facts for status in statuses.values() if status.facts and status.facts.labelled]
    if not project.models or not labelled or any(facts.scored_frames(project.config) for facts in labelled):
        return []
    present = sorted({group or "(none)" for facts in labelled for group, _, _ in facts.groups})
    return [
        f"No labelled frame is left to score: the frames' groups are {', '.join(present)}. "
        f"List those to score under `groups` in {project.config_path.name}."
    ]


def unfair_comparison(project: Project) -> list[str]:
    """A window hides the truths outside it, so a smaller one would hide a model's losses."""
    gate, models = project.config.gate, project.config.models
    if gate is None or gate.baseline is None or all(rule.max_drop is None for rule in gate.rules):
        return []
    if models[gate.candidate].window == models[gate.baseline].window:
        return []
    return [
        f"`{gate.candidate}` and `{gate.baseline}` are scored on different truths, so `max_drop` cannot "
        "compare them. Give both the same `window`."
    ]


def warnings(project: Project, statuses: Mapping[str, SessionStatus]) -> list[str]:
    sentences = [f"`{name}`: {text}" for name, model in project.models.items() for text in model.warnings]
    copies: dict[str, list[str]] = defaultdict(list)
    for name, status in statuses.items():
        if status.facts and status.facts.scored_frames(project.config):
            copies[status.facts.pixels_in_scored_groups(project.config)].append(name)
    return sentences + [
        f"The sessions {names[0]} and {names[1]}{' and others' if names[2:] else ''} hold the same frames. "
        "They count as separate evidence, which makes intervals too narrow. Keep one."
        for names in copies.values()
        if len(names) > 1
    ]
