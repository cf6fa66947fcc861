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

# The metadata key that marks a failure that the user can fix. Its value is the error's type.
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
    """Define a resource that tells the sensor that a run is alive, from its first step to its last.

    Its value is an exit stack, which is closed when the run ends.
    """

    @dg.resource
    def liveness() -> Iterator[contextlib.ExitStack]:
        with marked_alive(store), contextlib.ExitStack() as cleanup:
            yield cleanup

    return liveness


def resource_of(context: Any, names: Names) -> ProjectResource:
    """Return the project resource from the context of an asset or a check."""
    resource: ProjectResource = getattr(context.resources, names.of(PROJECT_RESOURCE))
    return resource


@contextlib.contextmanager
def as_failures() -> Iterator[None]:
    """Raise errors that the user can fix as Dagster failures, with their message and no traceback."""
    try:
        yield
    except EdgeFirstError as error:
        raise dg.Failure(str(error), {INPUT_ERROR: type(error).__name__}, allow_retries=False) from None
