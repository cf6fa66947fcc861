"""The assets that have one partition per session. Each returns a lazy step for its IO manager."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.orchestration.io_managers import LAYOUT, LOCATION
from edgefirst_assets.orchestration.names import (
    ARROW_IO_MANAGER,
    LMDB_IO_MANAGER,
    RAW_SESSIONS,
    SESSION_PARTITIONS,
)
from edgefirst_assets.orchestration.resources import ProjectResource, as_failures
from edgefirst_assets.orchestration.runs import is_automated
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.session_steps import (
    ANNOTATIONS,
    AnnotationsStep,
    CacheStep,
    ScoringStep,
    cache_name,
    predictions_name,
    predictions_step,
    session_metrics_name,
)
from edgefirst_assets.pipeline.step import Output, Step

_SESSION = "{session}"

raw_sessions = dg.AssetSpec(
    RAW_SESSIONS,
    description="The captured frames and their labels, one folder per session. Only ever read.",
    group_name="captures",
    partitions_def=SESSION_PARTITIONS,
)


def session_assets(project: Project | None) -> list[dg.AssetsDefinition]:
    """The assets that the config calls for. Without a usable config, only `annotations`."""
    if project is None:
        return [_annotations_asset()]
    models = project.models.values()
    return [
        _annotations_asset(),
        *map(_cache_asset, project.recipes.values()),
        *map(_predictions_asset, models),
        *map(_session_metrics_asset, models),
    ]


def _annotations_asset() -> dg.AssetsDefinition:
    return _session_asset(
        ANNOTATIONS,
        AnnotationsStep,
        path=LAYOUT.annotations(_SESSION),
        deps=[raw_sessions],
        group_name="captures",
        description="One row per annotation in EdgeFirst's schema, whatever format the labels came in.",
    )


def _cache_asset(recipe: Recipe) -> dg.AssetsDefinition:
    def step(project: Project, session: str, annotations: Output) -> Step:
        return CacheStep(project, session, recipe, annotations)

    return _session_asset(
        cache_name(recipe),
        step,
        path=LAYOUT.cache(recipe.name, _SESSION),
        inputs={"annotations": ANNOTATIONS},
        group_name="caches",
        description=f"One sample per frame, fitted to {recipe.width} x {recipe.height} by {recipe.fit}, "
        "with its ground truth.",
    )


def _predictions_asset(model: ModelSpec) -> dg.AssetsDefinition:
    def step(project: Project, session: str, annotations: Output, cache: Output | None = None) -> Step:
        return predictions_step(project, session, project.model(model.name), annotations, cache)

    return _session_asset(
        predictions_name(model.name),
        step,
        path=LAYOUT.predictions(model.name, _SESSION),
        inputs={"annotations": ANNOTATIONS} | ({"cache": cache_name(model.recipe)} if model.recipe else {}),
        group_name="predictions",
        description=f"One row per result of `{model.name}`{', imported' if model.imported else ''}, "
        "in the original frame's coordinates.",
    )


def _session_metrics_asset(model: ModelSpec) -> dg.AssetsDefinition:
    def step(project: Project, session: str, annotations: Output, predictions: Output) -> Step:
        return ScoringStep(project, session, project.model(model.name), annotations, predictions)

    return _session_asset(
        session_metrics_name(model.name),
        step,
        path=LAYOUT.session_metrics(model.name, _SESSION),
        inputs={"annotations": ANNOTATIONS, "predictions": predictions_name(model.name)},
        group_name="metrics",
        description=f"One record per truth and per result of `{model.name}`, saying what it matched.",
    )


def _session_asset(
    name: str,
    make_step: Callable[..., Step],
    *,
    path: Path,
    inputs: dict[str, str] | None = None,
    deps: Sequence[dg.AssetSpec] = (),
    group_name: str,
    description: str,
) -> dg.AssetsDefinition:
    is_cache = path.suffix == ".db"
    stored = dg.PythonObjectDagsterType(Output, name=f"{name}_input")

    @dg.asset(
        name=name,
        ins={argument: dg.AssetIn(asset, dagster_type=stored) for argument, asset in (inputs or {}).items()},
        partitions_def=SESSION_PARTITIONS,
        io_manager_key=LMDB_IO_MANAGER if is_cache else ARROW_IO_MANAGER,
        kinds={"lmdb" if is_cache else "arrow"},
        metadata={LOCATION: path.as_posix()},
        deps=deps,
        group_name=group_name,
        description=description,
    )
    def asset(context: dg.AssetExecutionContext, edgefirst: ProjectResource, **upstream: Output) -> Any:
        with as_failures():
            project = edgefirst.load()
            project.source(context.partition_key)  # Dagster accepts any key, `../x` too
            step = make_step(project, context.partition_key, **upstream)
        step.wait_to_settle = is_automated(context.run)
        return step

    return asset
