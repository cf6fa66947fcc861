"""Build the table of suspect labels, looking again only at the sessions that changed."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.insight.suspects.finding import Voter, find_suspects
from edgefirst_assets.insight.suspects.locating import (
    LOCATING_COLUMNS,
    LabelFiles,
    located,
    without_dismissed,
)
from edgefirst_assets.insight.suspects.table import SUSPECTS, likeliest_first, suspects_line
from edgefirst_assets.metrics.state.loading import records_table
from edgefirst_assets.pipeline.names import ANNOTATIONS, session_metrics_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus
from edgefirst_assets.pipeline.steps.session_profile_builder import chosen_classes
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table, stamp_in, write_table

_FRAMES_PER_BATCH = 1250


def build_suspects(
    target: Path,
    inputs: dict[str, str],
    project: Project,
    sessions: Sequence[SessionStatus],
    vocabulary: Sequence[str] | None,
    earlier: StoredFile | None,
) -> tuple[Stamp, Work]:
    aliases, steps = project.config.aliases, [session_metrics_name(name) for name in project.models]
    vocabulary = chosen_classes(project) or vocabulary
    classes = [[apply_aliases(name, aliases) for name in model.classes] for model in project.models.values()]

    def voters_of(status: SessionStatus) -> list[Voter]:
        voters = []
        for step, known in zip(steps, classes, strict=True):
            path = status.steps[step].step.output.path
            voters.append(Voter(records_table(path), known))
            status.steps[step].check_read(stamp_in(voters[-1].records, path))
        return voters

    def of_sessions(some: Sequence[SessionStatus]) -> pl.DataFrame:
        found = find_suspects({status.name: voters_of(status) for status in some}, vocabulary)
        parts = [SUSPECTS.to_frame()]
        for status in (each for each in some if each.name in found["session"]):
            labels = read_table(status.steps[ANNOTATIONS].step.output.path, LOCATING_COLUMNS)
            rows = located(found.filter(session=status.name), labels, _label_files(project, status))
            parts.append(without_dismissed(rows, dismissed[status.name]))
        return pl.concat(parts)

    dismissed = defaultdict(list)
    for each in project.corrections.dismissals():
        dismissed[each.session].append(each)
    keys = {
        status.name: hash_value([[status.steps[step].key for step in steps], repr(dismissed[status.name])])
        for status in sessions
    }
    before = earlier.require().summary["sessions"] if earlier else {}
    same = [name for name, key in keys.items() if before.get(name) == key]
    kept = read_table(earlier.path).filter(pl.col("session").is_in(same)) if earlier else SUSPECTS.to_frame()
    changed = [status for status in sessions if before.get(status.name) != keys[status.name]]
    suspects = likeliest_first(pl.concat([kept, *parallel_map(of_sessions, _batches(changed))]))
    stamp = Stamp(inputs, {"sessions": keys, "line": suspects_line(suspects)})
    write_table(target, [suspects], stamp)
    return stamp, Work(built=sum(status.frames for status in changed))


def _label_files(project: Project, status: SessionStatus) -> LabelFiles:
    assert status.facts is not None
    names = class_numbers(project) if status.facts.bare_numbers else status.facts.category_ids
    path = os.path.relpath(project.corrections.path_of(status.name), project.config_path.parent)
    return LabelFiles(status.facts.format, {class_key(name): number for number, name in names.items()}, path)


def class_numbers(project: Project) -> dict[str, str]:
    """Return the lead model's class for each number in labels that have no names."""
    if (lead := project.models.get(roles_of(project.config).lead or "")) is None:
        return {}
    names = enumerate(lead.classes, -lead.label_offset)
    return {str(number): apply_aliases(name, project.config.aliases) for number, name in names if number >= 0}


def _batches(sessions: Sequence[SessionStatus]) -> Iterator[list[SessionStatus]]:
    starts = itertools.accumulate((status.frames for status in sessions), initial=0)
    placed = zip(starts, sessions, strict=False)
    for _, batch in itertools.groupby(placed, lambda each: each[0] // _FRAMES_PER_BATCH):
        yield [status for _, status in batch]
