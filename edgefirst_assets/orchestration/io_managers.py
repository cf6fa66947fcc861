"""The IO managers, which store and load our assets' outputs and the tables of user-defined assets."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import dagster as dg

from edgefirst_assets.concurrency.interrupts import remembering_interrupts
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.orchestration.metadata import output_metadata
from edgefirst_assets.orchestration.resources import ProjectResource, as_failures
from edgefirst_assets.pipeline.cache_limit import restore_cache
from edgefirst_assets.pipeline.previews import preview_of
from edgefirst_assets.pipeline.step import Draft
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp, Store, is_dropped, publishing

# In the metadata of our assets: the path in the store, with {session} in it if the asset is partitioned.
LOCATION = "edgefirst_assets/location"


class _StoreIOManager(dg.ConfigurableIOManager):
    project: ProjectResource

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with as_failures(), remembering_interrupts():
            if isinstance(obj, Draft):
                built = obj.step.store(obj)
                preview = preview_of(obj.step, built)
                if preview.fault:
                    context.log.warning(preview.fault)
                context.add_output_metadata(output_metadata(obj.step, built, preview))
            elif obj is not None:
                context.add_output_metadata(_store_table(self.project.load().store, context, obj))

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output is not None
        location = context.upstream_output.definition_metadata.get(LOCATION)
        with as_failures():
            project = self.project.load()
            store = project.store
            # An unpartitioned consumer gets every registered session, even one that was never built.
            partitions = sorted(context.asset_partition_keys) if context.has_asset_partitions else [""]
            paths = [
                store.root / location.format(session=name)
                if location
                else _user_asset_path(store, context.asset_key, name)
                for name in partitions
            ]
            for name, path in zip(partitions, paths, strict=True):
                if is_dropped(path):
                    restore_cache(project, name, path.parent.name)
            intact = [path for path in paths if StoredFile(store, path).stamp() is not None]
            if paths and not intact:
                StoredFile(store, paths[0]).require()
            return self._load(intact) if location else _load_tables(intact)

    def _load(self, paths: list[Path]) -> Any:
        raise NotImplementedError


class ArrowIOManager(_StoreIOManager):
    """Arrow IPC files, loaded as one polars DataFrame."""

    def _load(self, paths: list[Path]) -> Any:
        return _load_tables(paths)


class LmdbIOManager(_StoreIOManager):
    """LMDB caches, loaded as `edgefirst_assets.open_cache` opens them."""

    def _load(self, paths: list[Path]) -> Any:
        from edgefirst_assets.cache.reader import open_cache

        if len(paths) == 1:
            return open_cache(paths[0])
        return open_cache(paths[0].parent, sessions=[path.stem for path in paths])


def _user_asset_path(store: Store, key: dg.AssetKey, partition: str) -> Path:
    """Return the path of a user-defined asset. A partition key can be any text, so each part is quoted."""
    folder = store.root / "user_assets" / quote(key.to_user_string(), safe="")
    return (
        folder / f"{quote(partition, safe=' ')}.arrow"
        if partition
        else folder.with_name(f"{folder.name}.arrow")
    )


def _store_table(store: Store, context: dg.OutputContext, obj: Any) -> dict[str, Any]:
    import polars as pl

    from edgefirst_assets.storage.tables import write_table

    partitions = context.asset_partition_keys if context.has_asset_partitions else [""]
    # polars, pandas and pyarrow tables all have this method.
    if not hasattr(obj, "__arrow_c_stream__") or len(partitions) != 1:
        raise ConfigError(
            f"`{context.asset_key.to_user_string()}` returned a {type(obj).__name__}. This IO manager stores "
            "one DataFrame, for one partition at a time. Return that, or set another `io_manager_key`."
        )
    table, path = pl.DataFrame(obj), _user_asset_path(store, context.asset_key, partitions[0])
    with store.named_lock(hash_value(str(path))), publishing(path) as target:
        write_table(target, [table], Stamp({}))
    schema = dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in table.schema.items()])
    return {
        "path": dg.MetadataValue.path(path),
        "dagster/row_count": table.height,
        "dagster/column_schema": schema,
    }


def _load_tables(paths: list[Path]) -> Any:
    import polars as pl

    from edgefirst_assets.storage.tables import read_table

    return pl.concat([read_table(path) for path in paths] or [pl.DataFrame()], how="diagonal_relaxed")
