"""An ONNX graph, built one operator at a time."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("to_onnx needs the onnx package, jaxtree's `onnx` extra. Run: pip install onnx") from error

ML = "ai.onnx.ml"
ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
OPSETS = {"": 21, ML: 5}  # the first whose trees give float64, and test for membership in a set
ROWS = "rows"


class Graph:
    """A value is known by its name. Those that the graph makes up differ from every `reserved` one."""

    def __init__(self, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"value{number}") not in taken)
        self._graph = helper.make_graph([], "jaxtree", [], [])

    def input(self, name: str, dtype: Any, *width: int) -> str:
        self._graph.input.append(_declared(name, dtype, width))
        return name

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_declared(name, dtype, width))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand that is no name is a constant, and an attribute that is an array is a tensor."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        attributes = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        domain = ML if operator in ML_OPERATORS else ""
        result = next(self._names)
        self._graph.node.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def as_double(self, value: str) -> str:
        return self.apply("Cast", value, to=onnx.TensorProto.DOUBLE)

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model_gen_version(self._graph, opset_imports=opsets, producer_name="jaxtree")

    def _constant(self, value: Any) -> str:
        name = next(self._names)
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _declared(name: str, dtype: Any, width: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [ROWS, *width])
