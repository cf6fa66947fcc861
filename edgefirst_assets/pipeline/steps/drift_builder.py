"""Compare the profile of each session's unlabelled frames with the profiles of the scored frames."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.insight.drift import Reference, drift_line
from edgefirst_assets.insight.profile import Profile
from edgefirst_assets.insight.session_table import session_entry, session_table
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.pipeline.names import SESSION_PROFILE
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import Statuses
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import write_table


def build_drift(target: Path, inputs: dict[str, str], project: Project, statuses: Statuses) -> Stamp:
    profiles, lead = stored_profiles(statuses), roles_of(project.config).lead
    reasons = drift_reasons(project, statuses)
    drifted = {name: found for name, found in reasons.items() if found}
    line = drift_line(reasons, len(profiles), len(_scored(project, statuses)))
    stamp = Stamp(inputs, {"line": line, "drifted": drifted})
    write_table(target, [session_table(session_entries(statuses, profiles, drifted), lead)], stamp)
    return stamp


def stored_profiles(statuses: Statuses, part: str = "") -> dict[str, Profile]:
    """Return the current profiles by session. Their stamps hold all that is needed, so no table is read.

    Of a partly labelled session, `part` chooses the `labelled` or the `unlabelled` frames.
    """
    return {
        name: Profile.from_json(stamp.summary.get(part, stamp.summary))
        for name, status in statuses.items()
        if SESSION_PROFILE in status.steps and (stamp := status.steps[SESSION_PROFILE].stamp())
    }


def drift_reasons(project: Project, statuses: Statuses) -> dict[str, list[str]]:
    """Return, for each session with unlabelled frames, the ways in which they have drifted."""
    reference = Reference(_scored(project, statuses), roles_of(project.config).lead)
    footage = {name: each for name, each in statuses.items() if each.has_footage(project.config)}
    return {name: reference.reasons(each) for name, each in stored_profiles(footage, "unlabelled").items()}


def session_entries(
    statuses: Statuses, profiles: Mapping[str, Profile], drifted: Mapping[str, list[str]] | None
) -> dict[str, dict[str, Any]]:
    """Return each session's profile entry. `drifted` is None if drift was not checked."""
    return {
        name: session_entry(
            each,
            labelled=statuses[name].is_labelled,
            reasons=None if drifted is None else drifted.get(name, []),
        )
        for name, each in profiles.items()
    }


def _scored(project: Project, statuses: Statuses) -> list[Profile]:
    scored = {name: each for name, each in statuses.items() if each.is_scored(project.config)}
    return list(stored_profiles(scored, "labelled").values())
