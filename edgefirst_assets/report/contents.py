"""A run's result, with the files and tables that the report's pictures are made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.insight.diagnosis.accuracy_drop import AccuracyDrop
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.report.focus import Focus
from edgefirst_assets.results.history import Run
from edgefirst_assets.results.run_result import RunResult, SessionSummary
from edgefirst_assets.results.tables import ObjectTables


@dataclass(frozen=True, kw_only=True)
class SessionEntry(SessionSummary):
    """A session with the paths of its files. Only up-to-date files are included."""

    source: SessionSource
    annotations: Path | None
    predictions: Mapping[str, Path]  # by model
    scoring: Mapping[str, ScoringSettings]  # by model, as the session was scored


@dataclass(frozen=True, kw_only=True)
class ReportContents(RunResult):
    sessions: Sequence[SessionEntry]
    objects: ObjectTables
    findings: pl.DataFrame  # with the columns of FINDINGS
    aliases: Mapping[str, str]
    scores_group: Callable[[str | None], bool]
    focus: Focus
    suspects_path: Path | None = None
    runs: Sequence[Run] = ()  # the kept results, oldest first, and this one last
    loss: AccuracyDrop | None = None  # why the candidate scores less, if that stops it from shipping
