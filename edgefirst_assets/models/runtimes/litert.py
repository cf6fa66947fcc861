"""A TFLite model that runs on this machine."""

from pathlib import Path

from edgefirst_assets.models.model_info import Graph
from edgefirst_assets.models.runtimes.litert_file import LiteRtFile
from edgefirst_assets.models.runtimes.loaded_model import EngineModel
from edgefirst_assets.models.runtimes.portable.engine import Options
from edgefirst_assets.models.runtimes.portable.litert_engine import LiteRtEngine


class LiteRtModel(EngineModel):
    engine = LiteRtEngine

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        return LiteRtFile(path).declared(LiteRtEngine.describe(str(path), Options()))
