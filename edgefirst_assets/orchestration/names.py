"""The names of the definitions.

Each is prefixed by the project's `name`, so projects can share an instance.
"""

from dataclasses import dataclass

import dagster as dg

RAW_SESSIONS = "raw_sessions"
SESSION_JOB = "process_session"
VALIDATION_JOB = "validate_sessions"
VERDICT_CHECKS = ("complete", "gate")
PROJECT_RESOURCE = "edgefirst"
LIVENESS_RESOURCE = "edgefirst_liveness"
ARROW_IO_MANAGER = "arrow_io_manager"
LMDB_IO_MANAGER = "lmdb_io_manager"

# Set to "sensor" or "schedule" on automated runs. These wait for sessions to settle.
AUTOMATED_TAG = "edgefirst_assets/automated"
# Set on a session's run, to the ID of the run that started it.
PARENT_TAG = "edgefirst_assets/started_by"
PARTITION_TAG = "dagster/partition"
DATA_VERSION_TAG = "dagster/data_version"


@dataclass(frozen=True)
class Names:
    project: str | None

    def of(self, name: str) -> str:
        """Return the prefixed name of a job, a sensor, a schedule, a resource or a group."""
        return f"{self.project}_{name}" if self.project else name

    def asset(self, step: str) -> dg.AssetKey:
        return dg.AssetKey([self.project, step] if self.project else step)

    @property
    def sessions(self) -> str:
        """The name of the dynamic partitions definition."""
        return self.of("sessions")

    @property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.sessions)
