"""The config's tables: their keys, their defaults, and the checks between keys."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edgefirst_assets.buckets.paths import BucketPath, real_place
from edgefirst_assets.config.models import GeometryConfig, ModelConfig
from edgefirst_assets.config.values import (
    ConfigPath,
    ConfigPlace,
    Count,
    Finite,
    Fraction,
    Names,
    Offset,
    Scope,
    SetName,
    Table,
    as_list,
    checked_cron,
    checked_origin,
    has_a_unit,
    one_or_several,
    part_of_asset_names,
)
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.skeletons import Skeleton, skeleton_from
from edgefirst_assets.text.wording import words_of

WILDCARD = "*"
_TRAINING = re.compile(r"(pre|re)?train(ing)?(val|set|data|aug|images|split)?")
_USUAL_MAX_DROP = 0.01
_NOT_FRACTIONS = (
    "latency.",
    "model.",
    "count.",
    "validator.",
    "track.id_",
    "track.frames_",
    "keypoint.error",
)
_ALSO_SESSION_KEYS = {"name", "set", "columns", "frame_stride", "keypoints"}  # keys of session.toml too


class KeypointsConfig(Table):
    names: tuple[str, ...] = ()  # in the models' order
    sigmas: tuple[Finite, ...] = ()
    skeleton: tuple[tuple[str | Offset, str | Offset], ...] = ()

    def as_skeleton(self) -> Skeleton:
        return skeleton_from(self.names, self.sigmas, self.skeleton)

    @model_validator(mode="after")
    def _is_a_skeleton(self) -> Self:
        if len(set(map(class_key, self.as_skeleton().names))) < len(self.names):
            raise ValueError("`names` has one keypoint twice. Give each a name of its own")
        return self


SliceValues = Annotated[tuple[str | bool | int | float, ...], BeforeValidator(as_list), Field(min_length=1)]


class Rule(Table):
    metric: str
    min: Finite | None = None
    max: Finite | None = None
    max_drop: Annotated[Finite, Field(ge=0)] | None = None
    where: dict[str, SliceValues] = Field(default_factory=dict)
    with_interval: bool = True  # for `min` and `max`
    min_objects: Count | None = None  # wildcard values with fewer objects are listed but not judged

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.min is None and self.max is None and self.max_drop is None:
            raise ValueError("a rule needs `min`, `max` or `max_drop`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no model could pass. Swap them")
        if any(WILDCARD in values and len(values) > 1 for values in self.where.values()):
            raise ValueError(f'"{WILDCARD}" in `where` matches every value. Remove the other values')
        if self.min_objects and (WILDCARD,) not in self.where.values():
            raise ValueError(f'`min_objects` applies only to a rule with "{WILDCARD}" in `where`. Remove it')
        return self


class Gate(Table):
    candidate: Annotated[str | tuple[str, ...], BeforeValidator(one_or_several)]
    baseline: str | None = None
    scope: Scope = "field"
    unit: Annotated[str, Field(min_length=1)] | None = None  # an attribute of session.toml
    independent_frames: bool = False
    sequential: bool = True
    require_labels: bool = False
    rules: tuple[Rule, ...] = Field(min_length=1)

    @property
    def candidates(self) -> tuple[str, ...]:
        return (self.candidate,) if isinstance(self.candidate, str) else self.candidate

    @property
    def uses_intervals(self) -> bool:
        """Whether rules use confidence intervals. A claim about the recorded frames alone needs none."""
        return self.scope == "field"

    @model_validator(mode="after")
    def _can_compare(self) -> Self:
        if len(set(self.candidates)) < max(1, len(self.candidates)):
            raise ValueError("`candidate` is empty, or names a model twice. Name each candidate once")
        if self.baseline is None and any(rule.max_drop is not None for rule in self.rules):
            raise ValueError("`max_drop` compares two models. Set `baseline`")
        if self.baseline in self.candidates:
            raise ValueError("`candidate` and `baseline` are the same model. Name two, or drop `baseline`")
        if self.unit and self.independent_frames:
            raise ValueError("`unit` groups sessions, and `independent_frames` splits them. Keep one")
        return self


class Config(Table):
    name: Annotated[str, AfterValidator(part_of_asset_names)] | None = None
    sessions: ConfigPlace = Path("sessions")
    store: ConfigPath = Path("store")
    corrections: ConfigPath = Path("corrections")
    set: SetName | None = None
    classes: Names | None = None
    groups: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] | None = None
    aliases: dict[str, str] = Field(default_factory=dict)
    keypoints: dict[str, KeypointsConfig] = Field(default_factory=dict)  # by class
    columns: dict[str, str] = Field(default_factory=dict)  # a label table's names to ours; "" drops one
    frame_stride: Count = 1
    max_excluded: Fraction = 0.01
    settle_seconds: Annotated[Finite, Field(ge=0)] = 60
    ready_marker: Annotated[str, Field(min_length=1)] | None = None
    schedule: Annotated[str, AfterValidator(checked_cron)] = "0 2 * * *"
    workers: Count | None = None
    explorer_url: Annotated[str, AfterValidator(checked_origin)] = "http://127.0.0.1:3001"
    cache_limit: Annotated[ByteSize, BeforeValidator(has_a_unit)] | None = None
    caches: tuple[GeometryConfig, ...] = ()
    session: dict[str, dict[str, Any]] = Field(default_factory=dict)  # session.toml, by a pattern of names
    models: dict[str, ModelConfig] = Field(default_factory=dict)
    gate: Gate | None = None

    @field_validator("gate")
    @classmethod
    def _not_sequential_on_a_frozen_set(cls, gate: Gate | None, info: ValidationInfo) -> Gate | None:
        """Turn `sequential` off by default for a frozen set.

        A frozen set gains no sessions, so running again gives no further chance of a lucky pass.
        """
        if gate and info.data.get("set") and "sequential" not in gate.model_fields_set:
            return gate.model_copy(update={"sequential": False})
        return gate

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.models:
            part_of_asset_names(name)
            self._check_lineage([name])
        for pattern, table in self.session.items():
            if misplaced := table.keys() & Config.model_fields.keys() - _ALSO_SESSION_KEYS:
                raise ValueError(
                    f'`{min(misplaced)}` is under [session."{pattern}"], and belongs above the first [table] '
                    "of the file. Move it up"
                )
        gate = self.gate
        for role, names in (("candidate", gate.candidates), ("baseline", [gate.baseline])) if gate else ():
            if unknown := [each for each in names if each is not None and each not in self.models]:
                known = ", ".join(self.models) or "none yet"
                raise ValueError(
                    f"`gate.{role}` is `{unknown[0]}`, which is not under [models]. Models: {known}"
                )
        sessions, store = Path(real_place(self.sessions)), Path(real_place(self.store))
        if store.is_relative_to(sessions) or sessions.is_relative_to(store):
            raise ValueError("`store` and `sessions` overlap, and sessions are only read. Move one of them")
        return self

    def _check_lineage(self, chain: list[str]) -> None:
        parent = self.models[chain[-1]].from_
        if parent in chain:
            raise ValueError(f"`from` forms a cycle: {' to '.join([*chain, parent])}. Remove one link")
        if parent is not None and parent not in self.models:
            known = ", ".join(self.models)
            raise ValueError(
                f"`models.{chain[-1]}.from` is `{parent}`, which is not under [models]. Models: {known}"
            )
        if parent is not None:
            self._check_lineage([*chain, parent])

    @property
    def skeletons(self) -> dict[str, Skeleton]:
        return {
            apply_aliases(name, self.aliases): each.as_skeleton() for name, each in self.keypoints.items()
        }

    @property
    def aimed_drop(self) -> float:
        """The drop that quantising aims for. Half of the gate's limit leaves room for its interval."""
        rules = [each for each in self.gate.rules if each.max_drop is not None] if self.gate else []
        limits = (each.max_drop or 0 for each in rules if not each.metric.startswith(_NOT_FRACTIONS))
        return min(limits, default=_USUAL_MAX_DROP) / 2

    @property
    def needs_pixels(self) -> bool:
        """Whether anything runs on the frames. If all results are imported, labels need no images."""
        runs = any(not (model.predictions or model.tracker) for model in self.models.values())
        return runs or bool(self.caches) or not self.models

    @property
    def has_sessions_in_a_bucket(self) -> bool:
        return isinstance(self.sessions, BucketPath)

    @property
    def reads_a_bucket(self) -> bool:
        places = self.sessions, *(model.predictions for model in self.models.values())
        return any(isinstance(place, BucketPath) for place in places)

    def scores_group(self, group: str | None) -> bool:
        if self.groups is None:
            return not is_training(group)
        return group is not None and class_key(group) in map(class_key, self.groups)

    def trains_on(self, group: str | None) -> bool:
        """Return whether a group is training data. A training group listed in `groups` does not count."""
        return is_training(group) and not self.scores_group(group)


def is_training(group: str | None) -> bool:
    """Return whether a group's name marks training data, as `train2017`, `train-1` and `aug_train` do."""
    return any(_TRAINING.fullmatch(word) for word in words_of(group or ""))
