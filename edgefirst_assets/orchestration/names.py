"""The names of the definitions. A project's `name` goes first, so that projects can share an instance."""

from dataclasses import dataclass

import dagster as dg

RAW_SESSIONS = "raw_sessions"
SESSION_JOB = "process_session"
VALIDATION_JOB = "validate_sessions"
VERDICT_CHECKS = ("complete", "gate")
PROJECT_RESOURCE = "edgefirst"
ARROW_IO_MANAGER = "arrow_io_manager"
LMDB_IO_MANAGER = "lmdb_io_manager"

# On runs that nobody asked for: "sensor" or "schedule". These wait for sessions to settle.
AUTOMATED_TAG = "edgefirst_assets/automated"
# On a session's run: the run that started it.
PARENT_TAG = "edgefirst_assets/started_by"
PARTITION_TAG = "dagster/partition"
DATA_VERSION_TAG = "dagster/data_version"


@dataclass(frozen=True)
class Names:
    project: str | None

    def of(self, name: str) -> str:
        """For a job, a sensor, a schedule, a resource or a group."""
        return f"{self.project}_{name}" if self.project else name

    def asset(self, step: str) -> dg.AssetKey:
        return dg.AssetKey([self.project, step] if self.project else step)

    @property
    def sessions(self) -> str:
        """The name of the partitions."""
        return self.of("sessions")

    @property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.sessions)
