"""How Dagster reaches the project, and how the project's errors reach Dagster."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import dagster as dg

from edgefirst_assets.config import load_config
from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.orchestration.names import PROJECT_RESOURCE, Names
from edgefirst_assets.pipeline.liveness import marked_alive
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.store import Store

# In the metadata of a failure that the user can mend.
INPUT_ERROR = "kind"


class ProjectResource(dg.ConfigurableResource["ProjectResource"]):
    """The config file. It is read anew for each step and tick, so an edit needs no restart."""

    config_path: str

    @property
    def path(self) -> Path:
        return Path(self.config_path)

    def load(self) -> Project:
        return Project(self.path)

    @contextlib.contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """A run shows the sensor that it is alive, for as long as it has this resource."""
        with contextlib.ExitStack() as held:
            if context.run_id is not None:
                with contextlib.suppress(ConfigError):  # the steps report it
                    held.enter_context(marked_alive(Store(load_config(self.path).store)))
            yield self


def resource_of(context: Any, names: Names) -> ProjectResource:
    """From the context of an asset, a check or a sensor."""
    resource: ProjectResource = getattr(context.resources, names.of(PROJECT_RESOURCE))
    return resource


@contextlib.contextmanager
def as_failures() -> Iterator[None]:
    """Show an error that the user can mend as its message, without the calls that led to it."""
    try:
        yield
    except EdgeFirstError as error:
        raise dg.Failure(str(error), {INPUT_ERROR: type(error).__name__}, allow_retries=False) from None
