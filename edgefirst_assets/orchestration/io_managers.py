"""Store an asset's lazy value, building it only if its key has changed, and load it for other assets."""

from pathlib import Path
from typing import Any

import dagster as dg

from edgefirst_assets.orchestration.metadata import describe_outcome
from edgefirst_assets.orchestration.resources import ProjectResource, as_failures
from edgefirst_assets.pipeline.failures import ensure_recording_failure
from edgefirst_assets.pipeline.step import Output, Step
from edgefirst_assets.storage.store import Store

# Where an asset's files are, relative to the store, with {session} in it if it is partitioned.
LOCATION = "edgefirst_assets/location"
LAYOUT = Store(Path())  # gives such paths


class _StoreIOManager(dg.ConfigurableIOManager):
    project: ProjectResource

    def handle_output(self, context: dg.OutputContext, obj: Step) -> None:
        with as_failures():
            outcome = ensure_recording_failure(obj)
        context.add_output_metadata(describe_outcome(obj, outcome, context.log.warning))

    def load_input(self, context: dg.InputContext) -> Any:
        """An input annotated `Output` gets a handle that reads nothing yet; any other gets the content."""
        assert context.upstream_output is not None
        location = str(context.upstream_output.definition_metadata[LOCATION])
        with as_failures():
            store = self.project.load().store
            # An unpartitioned consumer is handed every registered session, also those that never built.
            sessions = context.asset_partition_keys if context.has_asset_partitions else [""]
            outputs = [Output(store, store.root / location.format(session=name)) for name in sorted(sessions)]
            if context.dagster_type.typing_type is Output:
                return outputs[0]
            intact = [output for output in outputs if output.stamp() is not None]
            if not intact and outputs:
                outputs[0].require()
            return self._load([output.path for output in intact])

    def _load(self, paths: list[Path]) -> Any:
        raise NotImplementedError


class ArrowIOManager(_StoreIOManager):
    """Arrow IPC files, loaded as one polars DataFrame."""

    def _load(self, paths: list[Path]) -> Any:
        import polars as pl

        from edgefirst_assets.storage.tables import read_table

        return pl.concat([read_table(path) for path in paths] or [pl.DataFrame()], how="diagonal_relaxed")


class LmdbIOManager(_StoreIOManager):
    """LMDB caches, streamed in frame by frame and loaded as `edgefirst_assets.open_cache` opens them."""

    def _load(self, paths: list[Path]) -> Any:
        from edgefirst_assets.cache.reader import open_cache

        if len(paths) == 1:
            return open_cache(paths[0])
        return open_cache(paths[0].parent, sessions=[path.stem for path in paths])
