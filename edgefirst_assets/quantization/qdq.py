"""One way to quantise a graph, and the call of ONNX Runtime's quantiser that carries it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

from edgefirst_assets.config import QuantizeConfig
from edgefirst_assets.insight.diagnosis.quantized_pair import Layer
from edgefirst_assets.quantization.bias import without_shifts
from edgefirst_assets.quantization.graph import Array, Graph
from edgefirst_assets.quantization.ranges import Range

_TYPES = {"int8": QuantType.QInt8, "uint8": QuantType.QUInt8, "int16": QuantType.QInt16}


@dataclass(frozen=True)
class Scheme:
    method: str  # in words
    graph: Graph
    ranges: Mapping[str, Range]
    shifts: Mapping[str, Array] = field(default_factory=dict)  # for bias correction
    float_layers: Sequence[Layer] = ()

    @property
    def float_nodes(self) -> list[str]:
        return [node for layer in self.float_layers for node in layer.nodes]

    def quantized(self, config: QuantizeConfig) -> bytes:
        """Return the serialised QDQ model."""
        in_float = self.float_nodes
        shifts = {name: shift for name, shift in self.shifts.items() if name not in in_float}
        limits = {
            name: tuple(np.array(end, np.float32) for end in span) for name, span in self.ranges.items()
        }
        # quantize_static would measure the ranges again, by one method for all tensors.
        quantizer = QDQQuantizer(
            without_shifts(self.graph, shifts).model,
            per_channel=config.per_channel,
            reduce_range=False,
            weight_qType=QuantType.QInt8,
            activation_qType=_TYPES[config.activations],
            tensors_range=TensorsData(CalibrationMethod.MinMax, limits),
            nodes_to_quantize=[],
            nodes_to_exclude=[*self.graph.decoding_nodes, *in_float],
            op_types_to_quantize=[*QLinearOpsRegistry, *QDQRegistry],
            extra_options={},
        )
        quantizer.quantize_model()
        quantizer.model.topological_sort()
        del quantizer.model.model.graph.value_info[:]
        return bytes(quantizer.model.model.SerializeToString())
