"""The registered runtimes. Each is named by the suffix of the files that it runs."""

from pathlib import Path

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.runtimes.runtime import CPU_PROVIDER as CPU_PROVIDER
from edgefirst_assets.models.runtimes.runtime import Runtime as Runtime
from edgefirst_assets.plugins import load_plugin, registered


def runtime_name(path: Path) -> str:
    name = path.suffix.lower().removeprefix(".")
    if name not in registered("runtimes"):
        suffixes = " and ".join(f".{each}" for each in registered("runtimes"))
        raise ModelError(f"only {suffixes} files can be run. Export one, or import its `predictions`.")
    return name


def runtime_for(path: Path) -> Runtime:
    runtime: Runtime = load_plugin("runtimes", runtime_name(path))
    return runtime
