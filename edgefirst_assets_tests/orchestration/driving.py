"""Run our definitions, and read what Dagster's own resolver and event log make of it."""

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.definitions.partitions.context import partition_loading_context
from dagster._core.loader import LoadingContextForTest

from edgefirst_assets.orchestration.graph import build_definitions


def execute(toy, instance, job="validate_sessions", **options):
    job = build_definitions(toy.config).resolve_job_def(job)
    return job.execute_in_process(instance=instance, raise_on_error=False, **options)


def metadata(result, asset):
    (materialization,) = result.asset_materializations_for_node(asset)
    return {name: entry.value for name, entry in materialization.metadata.items()}


def checks(result):
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


def latest_metadata(instance, asset, session=None):
    wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), [session] if session else None)
    (record,) = instance.fetch_materializations(wanted, limit=1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}


def latest_checks(instance):
    keys = [dg.AssetCheckKey(dg.AssetKey("annotations"), name) for name in ("usable_frames", "clean_labels")]
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return [records[key].status.value for key in keys]


def stale(toy, instance):
    """The assets that the UI would mark, with the session where they have one."""
    graph = build_definitions(toy.config).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    with partition_loading_context(dynamic_partitions_store=instance):
        return {
            (key.path[-1], session)
            for key in graph.materializable_asset_keys
            for session in (
                graph.get(key).partitions_def.get_partition_keys()
                if graph.get(key).is_partitioned
                else [None]
            )
            if resolver.get_status(key, session).value != "FRESH"
        }


def red(instance, asset):
    partitions = dg.DynamicPartitionsDefinition(name="sessions")
    states = instance.get_status_by_partition(
        dg.AssetKey(asset), instance.get_dynamic_partitions("sessions"), partitions
    )
    return {session for session, state in states.items() if state and state.value == "FAILED"}


class Sensor:
    def __init__(self, toy, instance=None):
        self.definitions = build_definitions(toy.config)
        self.instance, self.cursor, self.requests = instance or dg.DagsterInstance.ephemeral(), None, []

    def tick(self):
        """The sessions that it asks runs for, or the other job, or its reason for asking none."""
        options = {"resources": self.definitions.resources, "definitions": self.definitions}
        with dg.build_sensor_context(self.instance, self.cursor, **options) as context:
            result = self.definitions.resolve_sensor_def("capture_sensor").evaluate_tick(context)
        self.cursor, self.requests = result.cursor, result.run_requests
        return " ".join(each.partition_key or each.job_name for each in self.requests) or result.skip_message

    def execute(self):
        """The runs that the last tick asked for."""
        return [
            self.definitions.resolve_job_def(each.job_name)
            .execute_in_process(instance=self.instance, tags=each.tags, raise_on_error=False)
            .dagster_run
            for each in self.requests
        ]

    def settle(self):
        """Tick and run until there is nothing to do. Returns what each tick asked for."""
        ticks = []
        while (tick := self.tick()) and self.requests:
            ticks.append(tick)
            self.execute()
        assert tick.startswith("Nothing to do"), tick
        return ticks
