"""The toy detector as a TFLite file, written with LiteRT's own schema, so that no converter is needed."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgefirst_assets_tests.toy import CELL, GRID, SIDE, cell_box

CELLS = GRID**2


class Graph:
    def __init__(self):
        self.subgraph = schema.SubGraphT(tensors=[], operators=[])
        self.model = schema.ModelT(
            version=3, subgraphs=[self.subgraph], operatorCodes=[], buffers=[schema.BufferT()]
        )

    def tensor(self, name, shape, dtype="float32", **fields):
        kind = getattr(schema.TensorType, dtype.upper())
        self.subgraph.tensors.append(schema.TensorT(name=name, shape=list(shape), type=kind, **fields))
        return len(self.subgraph.tensors) - 1

    def constant(self, values, dtype="int32"):
        values, index = np.ascontiguousarray(values, dtype), len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))
        return self.tensor(f"constant_{index}", values.shape, dtype, buffer=index)

    def apply(self, operator, inputs, shape, options=None):
        code, output = getattr(schema.BuiltinOperator, operator), self.tensor(operator.lower(), shape)
        node = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=[output])
        if options:
            node.builtinOptions = options
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        self.subgraph.operators.append(node)
        return output

    def save(self, path, source, result):
        self.subgraph.inputs, self.subgraph.outputs = [source], [result]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())


def write_litert_detector(path, dtype):
    graph, shape = Graph(), (1, SIDE, SIDE, 3)
    if dtype == "float32":
        pixels = image = graph.tensor("images", shape)
    else:
        scale = schema.QuantizationParametersT(scale=[1 / 255], zeroPoint=[np.iinfo(dtype).min])
        image = graph.tensor("images", shape, dtype, quantization=scale)
        pixels = graph.apply("DEQUANTIZE", [image], shape)
    cell = schema.Pool2DOptionsT(strideW=CELL, strideH=CELL, filterWidth=CELL, filterHeight=CELL)
    means = graph.apply("AVERAGE_POOL_2D", [pixels], (1, GRID, GRID, 3), cell)
    rows = graph.apply("RESHAPE", [means, graph.constant([1, CELLS, 3])], (1, CELLS, 3))
    colours = graph.apply("TRANSPOSE", [rows, graph.constant([0, 2, 1])], (1, 3, CELLS))
    red_and_green = graph.constant([0, 0, 0]), graph.constant([1, 2, CELLS])
    scores = graph.apply("SLICE", [colours, *red_and_green], (1, 2, CELLS))
    boxes = np.array([cell_box(each) for each in range(CELLS)], np.float32)
    boxes[:, :2] += CELL / 2
    parts = [graph.constant(boxes.T[None] / SIDE, "float32"), scores]
    result = graph.apply("CONCATENATION", parts, (1, 6, CELLS), schema.ConcatenationOptionsT(axis=1))
    graph.save(path, image, result)
