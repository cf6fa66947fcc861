"""Descriptions of the runtimes. A runtime's library is not imported until a model is opened."""

import pkgutil
import re
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import MissingExtraError, ModelError
from edgefirst_assets.models.model_info import Graph
from edgefirst_assets.plugins import load_plugin, registered

if TYPE_CHECKING:
    from edgefirst_assets.models.runtimes.loaded_model import LoadedModel


CPU_PROVIDER = "CPUExecutionProvider"
# The options of which one must be set, and an example.
_NEEDS_A_DEVICE = {
    "OpenVINOExecutionProvider": (
        ["device_type"],
        'providers = [{ name = "OpenVINOExecutionProvider", device_type = "GPU" }]',
    ),
    "QNNExecutionProvider": (
        ["backend_type", "backend_path"],
        'providers = [{ name = "QNNExecutionProvider", backend_type = "htp" }]',
    ),
    "libQnnTFLiteDelegate.so": (["backend_type"], 'delegate_options = { backend_type = "htp" }'),
}


def _devices(config: ModelConfig) -> list[tuple[str, dict[str, Any]]]:
    """Return the name and the options of each provider, or of the delegate."""
    tables = [{"name": each} if isinstance(each, str) else each for each in config.providers or ()]
    providers = [(str(each["name"]), {key: each[key] for key in each if key != "name"}) for each in tables]
    return providers or (
        [(Path(config.delegate).name, config.delegate_options or {})] if config.delegate else []
    )


def _listed(options: dict[str, Any]) -> str:
    """List options for the audit record, which holds no absolute path."""
    values = {
        key: Path(each).name if isinstance(each, str) and each.startswith("/") else each
        for key, each in options.items()
    }
    return f"({', '.join(f'{key}={values[key]}' for key in sorted(values))})" if values else ""


@dataclass(frozen=True)
class Runtime:
    model_class: str  # a LoadedModel, written as module:class
    package: str  # the library whose version is part of the key
    device_key: Literal["providers", "delegate"] = "delegate"  # the config key that chooses the hardware
    default_device: str = "CPU"
    extra: str | None = None
    # What a `runner` needs, as module:class: a portable Engine, and a ModelFile.
    engine_class: str | None = None
    file_class: str | None = None

    @property
    def release(self) -> str:
        """The name and version, such as `onnxruntime 1.22.0`, of the module that an import would load.

        The installed package metadata can be wrong, as when onnxruntime-gpu is installed over onnxruntime.
        """
        spec = find_spec(self.package.replace("-", "_"))
        start = Path(spec.origin) if spec and spec.origin else None
        sources = [start.parent / "capi/build_and_package_info.py", start] if start else []
        text = "\n".join(each.read_text(errors="replace") for each in sources if each.is_file())
        name, version = (
            re.search(rf"(?m)^{key} = ['\"](.+)['\"]", text) for key in ("package_name", "__version__")
        )
        try:
            number = version[1] if version else metadata.version(self.package)
        except metadata.PackageNotFoundError:
            if self.extra:
                raise MissingExtraError("this kind of model", self.extra) from None
            raise ModelError(f"{self.package} is not installed. Install it with pip.") from None
        return f"{name[1] if name else self.package} {number}"

    def describe(self, config: ModelConfig, release: str | None = None) -> str:
        """Return the release, by default this machine's, and the configured hardware.

        A model fails to load rather than fall back to other hardware.
        """
        devices = [f"{name}{_listed(options)}" for name, options in _devices(config)] or [self.default_device]
        threads = f", {config.threads} threads" if (config.threads or 1) > 1 else ""
        return f"{release or self.release} {'+'.join(devices)}{threads}"

    def check(self, config: ModelConfig, graph: Graph) -> None:
        for key in {"providers", "delegate"} - {self.device_key}:
            if getattr(config, key):
                raise ModelError(f"{self.package} takes no `{key}`. Use `{self.device_key}`, or remove it.")
        for name, options in _devices(config):
            if (needed := _NEEDS_A_DEVICE.get(name)) and options.keys().isdisjoint(needed[0]):
                raise ModelError(f"{name} may run on the CPU unless its device is named. Set `{needed[1]}`.")
        if graph.accelerator_op and not getattr(config, self.device_key):
            raise ModelError(
                f"it is compiled for an accelerator (operator {graph.accelerator_op}), which the CPU cannot "
                f"run. Set `{self.device_key}`, and a `runner` unless the accelerator is here. "
                "Or run it on the device and import its `predictions`."
            )

    def load(self) -> "type[LoadedModel]":
        return cast("type[LoadedModel]", pkgutil.resolve_name(self.model_class))


ONNX = Runtime(
    f"{__package__}.onnx:OnnxModel",
    "onnxruntime",
    "providers",
    CPU_PROVIDER,
    engine_class=f"{__package__}.portable.onnx_engine:OnnxEngine",
    file_class=f"{__package__}.onnx_file:OnnxFile",
)
LITERT = Runtime(
    f"{__package__}.litert:LiteRtModel",
    "ai-edge-litert",
    extra="tflite",
    engine_class=f"{__package__}.portable.litert_engine:LiteRtEngine",
    file_class=f"{__package__}.litert_file:LiteRtFile",
)


def runtime_name(path: Path) -> str:
    name = path.suffix.lower().removeprefix(".")
    if name not in registered("runtimes"):
        suffixes = " and ".join(f".{each}" for each in registered("runtimes"))
        raise ModelError(f"only {suffixes} files can be run. Export one, or import its `predictions`.")
    return name


def runtime_for(path: Path) -> Runtime:
    runtime: Runtime = load_plugin("runtimes", runtime_name(path))
    return runtime
