"""Building a graph, one operator at a time."""

from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from cattree.runtime.jit import Array

ML = "ai.onnx.ml"
DOUBLE, INT64 = TensorProto.DOUBLE, TensorProto.INT64


class Graph:
    """Collects nodes. An operand is the name of a value, or else a constant."""

    def __init__(self, columns: list[str], outputs: list[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, str] = {}  # by column
        self._taken, self._numbers = {*columns, *outputs}, count()
        for column in columns:
            # Inputs and outputs share their names, and an empty one stands for no value.
            self.inputs[column] = self._free(column) if column in ("", *outputs) else column

    def _free(self, name: str) -> str:
        while not name or name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def name(self) -> str:
        return self._free(f"_{next(self._numbers)}")

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := self.name()))
        return name

    def op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [it if isinstance(it, str) else self.constant(it) for it in operands]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        self.nodes.append(helper.make_node(operator, inputs, [output := self.name()], **attributes))
        return output

    def column(self, vector: str) -> str:
        return self.op("Unsqueeze", vector, [1])

    def size(self, tensor: str) -> str:
        """The length of its first axis, as int64 [1]."""
        return self.op("Shape", tensor, end=1)

    def positions(self, tensor: str) -> str:
        return self.op("Range", 0, self.op("Squeeze", self.size(tensor)), 1)

    def look_up(self, wanted: str, keys: Array, values: Array, default: int) -> str:
        return self.op(
            "LabelEncoder",
            wanted,
            domain=ML,
            keys_tensor=keys,
            values_tensor=values.astype(np.int64),
            default_tensor=np.array([default]),
        )


def declared(name: str, kind: int, shape: tuple[Any, ...] = ("rows",)) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def rows_of(graph: Graph, value: float) -> str:
    return graph.op("Expand", value, graph.size(next(iter(graph.inputs.values()))))
