"""How Dagster reaches the project, and how the project's errors reach Dagster."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.orchestration.names import PROJECT_RESOURCE, Names
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import Store, marked_alive

# In the metadata of a failure that the user can mend.
INPUT_ERROR = "kind"


class ProjectResource(dg.ConfigurableResource[None]):
    """The config file. It is read anew for each step and tick, so an edit needs no restart."""

    config_path: str

    @property
    def path(self) -> Path:
        return Path(self.config_path)

    def load(self) -> Project:
        return Project(self.path)


def liveness_resource(store: Store) -> dg.ResourceDefinition:
    """Shows the sensor that a run is alive. A resource lasts from its first step to its last."""

    @dg.resource
    def liveness() -> Iterator[None]:
        with marked_alive(store):
            yield

    return liveness


def resource_of(context: Any, names: Names) -> ProjectResource:
    """From the context of an asset or a check."""
    resource: ProjectResource = getattr(context.resources, names.of(PROJECT_RESOURCE))
    return resource


@contextlib.contextmanager
def as_failures() -> Iterator[None]:
    """Show an error that the user can mend as its message, without the calls that led to it."""
    try:
        yield
    except EdgeFirstError as error:
        raise dg.Failure(str(error), {INPUT_ERROR: type(error).__name__}, allow_retries=False) from None
