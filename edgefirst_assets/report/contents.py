"""Everything that a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.insight.diagnosis.loss import Loss
from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.results.history import Run


@dataclass(frozen=True)
class SessionEntry:
    name: str
    state: str
    reason: str | None
    frames: int
    excluded: int
    attributes: Mapping[str, str]
    source: SessionSource
    annotations: Path | None  # only current files are named
    predictions: Mapping[str, Path]  # by model
    scoring: Mapping[str, ScoringSettings]  # by model, as the session was scored
    records: Mapping[str, Path] = field(default_factory=dict)  # by model


@dataclass(frozen=True)
class AdvisoryResult:
    session: str | None  # None for a step of the whole project
    state: str
    reason: str | None
    figures: Mapping[str, float | str | None]


@dataclass(frozen=True)
class Advisory:
    """A step that does not gate."""

    description: str
    results: list[AdvisoryResult]


@dataclass(frozen=True)
class Insight:
    """What the profiles, drift and the suspect labels came to."""

    model: str | None = None  # whose results are watched for drift
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by session
    drift: str = ""  # the lines beside the verdict
    suspects: str = ""
    suspects_key: str | None = None
    suspects_path: Path | None = None

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.drift, self.suspects) if line]

    def to_json(self) -> dict[str, Any]:
        return {
            "drift": {"line": self.drift, "model": self.model},
            "suspects": {"line": self.suspects, "key": self.suspects_key},
            "profiles": self.profiles,
        }


@dataclass(frozen=True)
class ReportContents:
    validation: Validation
    sessions: Sequence[SessionEntry]
    findings: pl.DataFrame  # schema.FINDINGS
    incomplete: Sequence[str]  # sentences; any makes the run incomplete, with or without a gate
    aliases: Mapping[str, str]
    scores_group: Callable[[str | None], bool]
    warnings: Sequence[str]
    audit: Mapping[str, Any]  # JSON: release, settings, models, sessions
    advisories: Mapping[str, Advisory] = field(default_factory=dict)  # by step
    insight: Insight = field(default_factory=Insight)
    runs: Sequence[Run] = ()  # the kept results, oldest first, and this one last
    loss: Loss | None = None  # why the candidate scores less, if that holds it back
