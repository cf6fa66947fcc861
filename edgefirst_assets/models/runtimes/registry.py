"""The runtimes by file suffix. None is imported until a model is opened."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, cast

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import MissingExtraError, ModelError
from edgefirst_assets.models.declaration import Graph

if TYPE_CHECKING:
    from edgefirst_assets.models.runtimes.session import Session

CPU_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    session_class: str  # module:class, beside this file
    package: str
    device_key: str  # the config key that chooses the hardware
    default_device: str
    extra: str | None = None

    @cached_property
    def release(self) -> str:
        """Like `onnxruntime 1.22.0`."""
        try:
            return f"{self.package} {metadata.version(self.package)}"
        except metadata.PackageNotFoundError:
            # Accelerated builds, such as onnxruntime-gpu, provide the module under another name.
            builds = metadata.packages_distributions().get(self.package.replace("-", "_"))
        if builds:
            return f"{builds[0]} {metadata.version(builds[0])}"
        if self.extra:
            raise MissingExtraError("this kind of model", self.extra)
        raise ModelError(f"{self.package} is not installed. Install it with pip.")

    def describe(self, config: ModelConfig) -> str:
        """The release and the hardware. A session refuses to run on any other."""
        devices = config.providers or [Path(config.delegate).name if config.delegate else self.default_device]
        return f"{self.release} {'+'.join(devices)}"

    def check(self, config: ModelConfig, graph: Graph) -> None:
        for key in sorted({runtime.device_key for runtime in _RUNTIMES.values()} - {self.device_key}):
            if getattr(config, key):
                raise ModelError(f"{self.package} takes no `{key}`. Use `{self.device_key}`, or remove it.")
        if graph.accelerator_op and not getattr(config, self.device_key):
            raise ModelError(
                f"it is compiled for an accelerator (operator {graph.accelerator_op}), which the CPU cannot "
                f"stand in for. Set `{self.device_key}` on a machine that has one, or run it on the device "
                "and import its `predictions`."
            )

    def load(self) -> "type[Session]":
        return cast("type[Session]", pkgutil.resolve_name(f"{__package__}.{self.session_class}"))


_RUNTIMES = {
    ".onnx": Runtime("onnx:OnnxSession", "onnxruntime", "providers", CPU_PROVIDER),
    ".tflite": Runtime("litert:LiteRtSession", "ai-edge-litert", "delegate", "CPU", extra="tflite"),
}


def runtime_for(path: Path) -> Runtime:
    if path.suffix.lower() not in _RUNTIMES:
        raise ModelError(
            f"only {' and '.join(_RUNTIMES)} files can be run. Export one, or import its `predictions`."
        )
    return _RUNTIMES[path.suffix.lower()]
