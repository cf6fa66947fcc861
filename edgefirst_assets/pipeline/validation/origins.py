"""Find the sessions, sequences and images that come from one recording, and so are one sampling unit."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.config import Gate
from edgefirst_assets.insight.recordings import (
    Clip,
    ClipId,
    Link,
    Outline,
    clips_of,
    find_links,
    outlines_of,
    same_photos,
)
from edgefirst_assets.insight.settings import LINKS_VERSION
from edgefirst_assets.metrics.coverage import Coverage, gap
from edgefirst_assets.metrics.state.loading import records_table
from edgefirst_assets.metrics.statistics.units import Origin, first_connected
from edgefirst_assets.pipeline.names import SESSION_PROFILE
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus, State, Statuses
from edgefirst_assets.pipeline.validation.leaks import Leaks
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import stamp_in
from edgefirst_assets.text.wording import nearest, some_of

_MEMO = "links", "all"


def find_origins(project: Project, statuses: Statuses, leaks: Leaks) -> tuple[dict[str, Origin], Coverage]:
    """Return each session's origin, and any coverage gaps. Only confidence intervals need origins."""
    gate = project.config.gate
    if gate is None or not gate.uses_intervals:
        return {}, Coverage()
    finder = _Finder(project, statuses, gate)
    return finder.origins(), sum(finder.gaps(leaks), Coverage())


class _Profiled(NamedTuple):
    """The few fields of a profile's stamp that are needed, so that whole stamps are not kept in memory."""

    key: str
    image_shots: list[int]
    has_photos: bool

    @classmethod
    def of(cls, stamp: Stamp) -> "_Profiled":
        key = hash_value([LINKS_VERSION, stamp.inputs["frames"]])
        return cls(key, stamp.summary["image_shots"], stamp.summary["has_photos"])


class _Finder:
    def __init__(self, project: Project, statuses: Statuses, gate: Gate) -> None:
        self._project, self._statuses, self._gate = project, statuses, gate
        steps = {name: status.steps.get(SESSION_PROFILE) for name, status in sorted(statuses.items())}
        stamps = ((name, stamp) for name, step in steps.items() if step and (stamp := step.stamp()))
        self._profiled = {name: _Profiled.of(stamp) for name, stamp in stamps}
        self._keys = {name: each.key for name, each in self._profiled.items()}

    def origins(self) -> dict[str, Origin]:
        """Number the connected components of a graph of clips, images and the values of `unit`."""
        links = [
            each for each in self._links if each.kind == "copy" or not self._are_in_different_units(each)
        ]
        edges: list[tuple[Hashable, Hashable]] = []
        for link in links:
            are_photos = self._gate.independent_frames and link.one[1] is None and link.other[1] is None
            edges += self._same_photos(link) if are_photos else [(link.one, link.other)]
        units = {name: value for name in self._statuses if (value := self._unit_of(name))}
        # A shot among standalone images needs a number even if it has no link.
        shots = [
            (name, shot)
            for name, each in self._profiled.items()
            if self._gate.independent_frames
            for shot in each.image_shots
        ]
        numbers = _numbered([*edges, *((node, node) for node in (*units.values(), *shots))])
        linked = {node[0] for node in numbers if isinstance(node, tuple)}
        return {
            name: self._origin(name, numbers, numbers.get(units.get(name)), is_linked=name in linked)
            for name in self._statuses
        }

    def gaps(self, leaks: Leaks) -> Iterator[Coverage]:
        config = self._project.config
        used = {
            name: each
            for name, each in self._statuses.items()
            if each.state in (State.CURRENT, State.UNLABELLED)
            if each.facts and each.facts.frames_in_scored_groups(config)
        }
        if unseen := [name for name in used if name not in self._profiled]:
            yield gap(
                "sessions",
                f"There is no current profile of {some_of(unseen)}, which the gate needs in order to find "
                "copies and rare conditions. `edgefirst-assets status` says why.",
            )
        scored = [name for name, each in used.items() if each.is_labelled]
        if self._gate.unit and (unplaced := [name for name in scored if not self._unit_of(name)]):
            keys = {key for each in used.values() for key in each.attributes} - {self._gate.unit}
            guess = f" Did you mean `{meant}`?" if (meant := nearest(self._gate.unit, keys)) else ""
            yield gap(
                "sessions",
                f"`unit` is `{self._gate.unit}`, which the session.toml of {some_of(unplaced)} lacks.{guess} "
                "Add it there, or remove `unit`.",
            )
        facts = {name: each.facts for name, each in self._statuses.items() if each.facts}
        training = {name for name, each in facts.items() if each.training_frames(config) == each.frames}
        for link in (each for each in self._links if each.kind == "copy"):
            for name, other in ((link.one[0], link.other[0]), (link.other[0], link.one[0])):
                # Identical copies are left out of the metrics, and need no gap.
                if name in scored and name not in leaks.left_out and other in training:
                    yield gap(
                        "frames",
                        f"Session {name} holds a copy of the training session {other}, in another encoding. "
                        f'Remove the copied frames, or set group = "train" in the session.toml of {name}.',
                    )

    @cached_property
    def _links(self) -> list[Link]:
        """The links between clips. Links between sessions whose frames have not changed are memoised."""
        memo, keys = self._project.store.memo, self._keys
        known = memo.get(*_MEMO) or {"keys": {}, "links": []}
        same = {name for name, key in keys.items() if known["keys"].get(name) == key}
        links = [
            Link(tuple(one), tuple(other), kind)
            for one, other, kind in known["links"]
            if {one[0], other[0]} <= same
        ]
        if new := keys.keys() - same:
            links += find_links(keys, new, self._clips)
            memo.put(*_MEMO, {"keys": keys, "links": links})
        return sorted(links, key=str)

    def _origin(
        self, name: str, numbers: Mapping[Hashable, int], unit: int | None, *, is_linked: bool
    ) -> Origin:
        has_photos = name not in self._profiled or self._profiled[name].has_photos
        if not (is_linked and name in self._profiled):
            return Origin(unit, has_photos=has_photos)
        frames, of_frames = (
            pl.DataFrame(self._profile(name).select(["name", "frame", "shot"])),
            defaultdict(list),
        )
        for frame, number, shot in frames.unique(["name", "shot"], maintain_order=True).iter_rows():
            is_alone = number is None and shot is None and (name, frame) in numbers
            if (group := numbers.get((name, frame if is_alone else shot))) is not None:
                of_frames[group].append(frame)
        by_name = {frame: group for group, members in of_frames.items() for frame in members}
        return Origin(unit, by_name, has_photos)

    def _same_photos(self, link: Link) -> Iterable[tuple[Hashable, Hashable]]:
        ends = link.one, link.other
        rows = same_photos(*map(self._clip, ends))
        names = (
            self._profile(session)["name"].take(each).to_pylist()
            for (session, _), each in zip(ends, rows, strict=True)
        )
        return (((link.one[0], one), (link.other[0], other)) for one, other in zip(*names, strict=True))

    def _are_in_different_units(self, link: Link) -> bool:
        """Return whether `unit` separates a link's two sessions.

        A camera that never stops gives one endless recording, which `unit` may divide into days.
        """
        one, other = self._unit_of(link.one[0]), self._unit_of(link.other[0])
        return bool(one and other and one != other)

    def _unit_of(self, session: str) -> str | None:
        return self._gate.unit and _attribute(self._statuses[session], self._gate.unit)

    def _clip(self, clip: ClipId) -> Clip:
        return next(each for each in self._clips(clip[0]) if each.id == clip)

    def _clips(self, session: str) -> list[Clip]:
        profile, memo = self._profile(session), self._project.store.memo
        key, outlines = memo.get("clips", session) or (None, [])
        if key != self._keys[session]:
            outlines = outlines_of(profile)
            memo.put("clips", session, [self._keys[session], outlines])
        return clips_of(session, profile, [Outline(*each) for each in outlines])

    def _profile(self, session: str) -> pa.Table:
        step = self._statuses[session].steps[SESSION_PROFILE]
        table = records_table(step.step.output.path)
        step.check_read(stamp_in(table, step.step.output.path))
        return table


def _attribute(status: SessionStatus, key: str) -> str | None:
    """Return a session's attribute. Keys and values are normalised as in a rule's `where`."""
    values = (value for name, value in status.attributes.items() if class_key(name) == class_key(key))
    return next((class_key(value) or value for value in values), None)


def _numbered(edges: list[tuple[Hashable, Hashable]]) -> dict[Hashable, int]:
    """Return a number for each node, which is equal for all that are connected."""
    places = {
        node: place for place, node in enumerate(dict.fromkeys(node for edge in edges for node in edge))
    }
    if not places:
        return {}
    ones, others = np.array([[places[node] for node in edge] for edge in edges]).T
    return dict(zip(places, first_connected(len(places), ones, others).tolist(), strict=True))
