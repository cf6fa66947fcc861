"""An ONNX model that runs on this machine."""

from pathlib import Path

from edgefirst_assets.models.model_info import Graph
from edgefirst_assets.models.runtimes.loaded_model import EngineModel
from edgefirst_assets.models.runtimes.portable.engine import Options
from edgefirst_assets.models.runtimes.portable.onnx_engine import OnnxEngine


class OnnxModel(EngineModel):
    engine = OnnxEngine

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        from edgefirst_assets.models.runtimes.onnx_file import OnnxFile  # inference needs no `onnx`

        described = OnnxEngine.describe(str(path), Options())
        return OnnxFile(path).declared(described)
