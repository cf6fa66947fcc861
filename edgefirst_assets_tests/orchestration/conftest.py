import dagster as dg
import pytest


@pytest.fixture
def instance():
    no_logs = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    with dg.instance_for_test({"telemetry": {"enabled": False}, "compute_logs": no_logs}) as instance:
        yield instance
