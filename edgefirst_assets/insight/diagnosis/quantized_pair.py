"""A float ONNX graph, and what its quantised copy changes in each layer.

A quantiser keeps the graph's nodes and inserts rounding between them. So each node input is traced back in
the quantised graph, and the rounding found there can be inserted into the float graph one layer at a time.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper, version_converter

from edgefirst_assets.errors import ModelError

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")

_ACTIVATIONS = {
    *("BatchNormalization", "Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("Tanh", "Softplus", "Mish", "Erf", "Gelu", "Add", "Mul", "Div"),
}
_ROUNDING = {
    *("QuantizeLinear", "DequantizeLinear", "Cast", "Identity", "Round", "Floor", "Ceil", "Clip"),
    *("Add", "Sub", "Mul", "Div"),
}
_PREFIX = "quantised:"  # for tensors that are copied into the float graph
_AS_FINE = 0.9  # weights that keep this share of their distinct values are not quantised


@dataclass(frozen=True)
class Change:
    """What the quantised model does to one input of a node, or to one of the graph's outputs."""

    node: int | None  # in the float graph
    slot: int
    tensor: str  # its name in the float graph
    steps: Sequence[NodeProto]  # they start from `tensor`, or only from the quantised model's constants
    result: str


@dataclass(eq=False)
class Layer:
    """A node with weights and its activation, or any other node."""

    name: str
    operator: str
    nodes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.model, self.constants = model, {each.name: each for each in graph.initializer}
        self.nodes = list(graph.node)
        for node in self.nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
        self.producers = {name: index for index, node in enumerate(self.nodes) for name in node.output}
        self.opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


class QuantizedPair:
    def __init__(self, float_path: Path, quantised_path: Path) -> None:
        self._quantised, own = _Graph(onnx.load(quantised_path)), _Graph(onnx.load(float_path))
        if own.opset < self._quantised.opset:
            try:
                own = _Graph(version_converter.convert_version(own.model, self._quantised.opset))
            except (RuntimeError, version_converter.ConvertError) as error:
                raise ModelError(
                    f"the baseline cannot be raised to opset {self._quantised.opset}. "
                    "Export it with that opset."
                ) from error
        self._float = own
        self._partners = self._match_nodes()
        self._matched = {name for node in self._partners.values() for name in node.output}
        self._changes = list(self._find_changes())
        self.layers = self._group()
        self.weighted_layers = sum(node.op_type in WEIGHTED for node in own.nodes)

    @property
    def is_matching(self) -> bool:
        """Whether the second model is a quantised copy of the first.

        It is false for another network, and for a retrained one, whose weights are no coarser.
        """
        replaced = [
            [numpy_helper.to_array(each) for each in (self._float.constants[change.tensor], theirs)]
            for change in self._changes
            if not change.steps and (theirs := self._quantised.constants[change.result.removeprefix(_PREFIX)])
        ]
        retrained = sum(
            ours.ndim > 1 and len(np.unique(new)) >= len(np.unique(ours)) * _AS_FINE for ours, new in replaced
        )
        is_float = all(node.op_type != "DequantizeLinear" for node in self._float.nodes)
        fits = all(ours.shape == new.shape for ours, new in replaced)
        return bool(self.layers) and is_float and fits and retrained <= self.weighted_layers / 2

    def with_changes(self, changes: Collection[Change]) -> bytes:
        """Return the serialised float model with these changes applied."""
        model = onnx.ModelProto()
        model.CopyFrom(self._float.model)
        graph, steps = model.graph, dict[str, NodeProto]()
        for change in changes:
            if change.node is None:
                graph.output[change.slot].name = change.result
            else:
                graph.node[change.node].input[change.slot] = change.result
            steps |= {step.output[0]: step for step in change.steps}
        graph.node.extend(steps.values())  # ONNX Runtime sorts them
        used = {name for step in steps.values() for name in step.input} | {each.result for each in changes}
        for name in sorted(used):
            if name.startswith(_PREFIX) and (
                constant := self._quantised.constants.get(name.removeprefix(_PREFIX))
            ):
                graph.initializer.add().CopyFrom(constant)
                graph.initializer[-1].name = name
        model.ir_version = max(model.ir_version, self._quantised.model.ir_version, 4)
        known = {each.domain for each in model.opset_import}
        model.opset_import.extend(
            each for each in self._quantised.model.opset_import if each.domain not in known
        )
        return model.SerializeToString()

    def changes_without(self, layers: Collection[Layer]) -> list[Change]:
        """Return the changes that remain if these layers stay in float.

        A quantised node still rounds its inputs.
        """
        excluded = {name for layer in layers for name in layer.nodes}
        readers = {each.node for each in self._changes if each.node is not None}
        quantised = {
            index for index in readers if self._name(index) not in excluded and self._is_quantised(index)
        }
        read = {each.tensor for each in self._changes if each.node in quantised}
        owned = {(each.node, each.slot) for layer in layers for each in layer.changes}
        return [each for each in self._changes if (each.node, each.slot) not in owned or each.tensor in read]

    def rounded_by_readers(self, layer: Layer) -> list[Change]:
        """Return the layer's changes that remain if only this layer stays in float."""
        staying = {(each.node, each.slot) for each in self.changes_without([layer])}
        return [each for each in layer.changes if (each.node, each.slot) in staying]

    def readers_of(self, layer: Layer) -> list[Layer]:
        names = {self._name(each.node) for each in self.rounded_by_readers(layer) if each.node is not None}
        return [other for other in self.layers if other is not layer and not names.isdisjoint(other.nodes)]

    def _is_quantised(self, index: int) -> bool:
        """Return whether a node's weights are rounded or, if it has none, both its input and its output."""
        node, changed = self._float.nodes[index], [each for each in self._changes if each.node == index]
        if node.op_type in WEIGHTED:
            return any(each.tensor in self._float.constants for each in changed)
        return bool(changed) and any(each.tensor in node.output for each in self._changes)

    def _name(self, index: int) -> str:
        node = self._float.nodes[index]
        return node.name or node.output[0]

    def _match_nodes(self) -> dict[int, NodeProto]:
        """Return the quantised node for each float node that was kept, by node name or else output name."""
        by_name = {(node.op_type, node.name): node for node in self._quantised.nodes if node.name}
        by_output = {
            (node.op_type, node.output[0].removesuffix("_QuantizeLinear_Input")): node
            for node in self._quantised.nodes
        }
        return {
            index: partner
            for index, node in enumerate(self._float.nodes)
            if node.op_type != "Constant"
            if (
                partner := by_name.get((node.op_type, node.name))
                or by_output.get((node.op_type, node.output[0]))
            )
        }

    def _find_changes(self) -> Iterator[Change]:
        for index, node in enumerate(self._float.nodes):
            theirs = self._partners[index].input if index in self._partners else []
            for slot, tensor in enumerate(node.input):
                if tensor:
                    yield from self._change(index, slot, tensor, theirs[slot] if slot < len(theirs) else "")
        outputs = zip(self._float.model.graph.output, self._quantised.model.graph.output, strict=False)
        for slot, (ours, their) in enumerate(outputs):
            yield from self._change(None, slot, ours.name, their.name)

    def _change(self, node: int | None, slot: int, tensor: str, theirs: str) -> Iterator[Change]:
        if theirs in self._quantised.constants:
            ours = self._float.constants.get(tensor)
            values = numpy_helper.to_array(self._quantised.constants[theirs])
            if ours is not None and not np.array_equal(numpy_helper.to_array(ours), values):
                yield Change(node, slot, tensor, [], _PREFIX + theirs)
            return
        steps = self._steps_to(theirs, tensor) if theirs else None
        if steps is None and (node in self._partners or node is None or self._was_replaced(node)):
            steps = self._steps_by_name(tensor)
        if steps:
            yield Change(node, slot, tensor, steps, steps[-1].output[0])

    def _steps_to(self, theirs: str, tensor: str) -> list[NodeProto] | None:
        """Return the rounding nodes that end in `theirs`, rewired to start from `tensor`.

        Return None if the path does more than rounding.
        """
        steps, sources = dict[str, NodeProto](), set[str]()

        def follow(name: str) -> str:
            if not name or name in self._quantised.constants:
                return name and _PREFIX + name
            node = (
                self._quantised.nodes[self._quantised.producers[name]]
                if name in self._quantised.producers
                else None
            )
            if node is None or node.output[0] in self._matched:
                sources.add(name)
                return tensor
            if node.op_type not in _ROUNDING:
                raise LookupError(name)
            if name not in steps:
                step = helper.make_node(
                    node.op_type, [*map(follow, node.input)], [_PREFIX + name], domain=node.domain
                )
                step.attribute.extend(node.attribute)
                steps[name] = step
            return _PREFIX + name

        try:
            follow(theirs)
        except LookupError:
            return None
        # Where the quantised node works on integers, a QuantizeLinear or DequantizeLinear is unpaired.
        ends = [step.op_type for step in steps.values() if step.op_type.endswith("uantizeLinear")]
        is_whole = not sources or ends.count("QuantizeLinear") == ends.count("DequantizeLinear")
        return list(steps.values()) if len(sources) <= 1 and is_whole else None

    def _was_replaced(self, index: int) -> bool:
        return any(node.name == f"{self._name(index)}_quant" for node in self._quantised.nodes)

    def _steps_by_name(self, tensor: str) -> list[NodeProto]:
        """Rebuild a tensor's rounding from the scale that ONNX Runtime names after it.

        This is for graphs in which integer operators replaced the original nodes.
        """
        scale, zero = (self._quantised.constants.get(f"{tensor}_{part}") for part in ("scale", "zero_point"))
        if scale is None or zero is None or zero.data_type not in (TensorProto.INT8, TensorProto.UINT8):
            return []
        weights, count = self._float.constants.get(tensor), numpy_helper.to_array(scale).size
        axis: dict[str, Any] = {"axis": list(weights.dims).index(count)} if weights and count > 1 else {}
        terms, whole = (
            [f"{_PREFIX}{tensor}_{part}" for part in ("scale", "zero_point")],
            f"{_PREFIX}{tensor}:whole",
        )
        return [
            helper.make_node("QuantizeLinear", [tensor, *terms], [whole], **axis),
            helper.make_node("DequantizeLinear", [whole, *terms], [f"{_PREFIX}{tensor}:rounded"], **axis),
        ]

    def _group(self) -> list[Layer]:
        """Group the nodes into layers, and return the layers that quantisation changes."""
        graph, layers = self._float, list[Layer]()
        for index, node in enumerate(graph.nodes):
            inputs = [name for name in node.input if name and name not in graph.constants]
            sources = [layers[graph.producers[name]] if name in graph.producers else None for name in inputs]
            first = sources[0] if sources and node.op_type in _ACTIVATIONS else None
            is_part = first and first.operator in WEIGHTED and all(each is first for each in sources)
            layers.append(first if first and is_part else Layer(self._name(index), node.op_type))
            layers[-1].nodes.append(self._name(index))
        for change in self._changes:
            if (owner := self._owner(change)) is not None:
                layers[owner].changes.append(change)
        return [layer for layer in dict.fromkeys(layers) if layer.changes]

    def _owner(self, change: Change) -> int | None:
        """Return the node that produced the tensor, or its consumer if it is rounded only for that node."""
        producer = self._float.producers.get(change.tensor)
        if producer is None or change.tensor in self._float.constants:
            return change.node
        is_for_reader = (
            change.node is not None
            and self._float.nodes[producer].op_type not in WEIGHTED
            and self._float.nodes[change.node].op_type in WEIGHTED
            and self._is_quantised(change.node)
            and not self._is_quantised(producer)
        )
        return change.node if is_for_reader else producer
