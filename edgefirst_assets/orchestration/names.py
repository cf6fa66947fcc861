"""The names that tie the definitions together."""

import dagster as dg

SESSIONS = "sessions"
SESSION_PARTITIONS = dg.DynamicPartitionsDefinition(name=SESSIONS)

RAW_SESSIONS = "raw_sessions"
SESSION_JOB = "process_session"
VALIDATION_JOB = "validate_sessions"

ARROW_IO_MANAGER = "arrow_io_manager"
LMDB_IO_MANAGER = "lmdb_io_manager"

# On runs that nobody asked for: "sensor" or "schedule". These wait for sessions to settle.
AUTOMATED_TAG = "edgefirst_assets/automated"
# On a session's run: the run that started it.
PARENT_TAG = "edgefirst_assets/started_by"

QUIET_RUN = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
