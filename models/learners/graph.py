"""An ONNX graph, written node by node: torch.onnx takes longer to import than we take to train."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

from models.policy import INPUT, OUTPUTS
from models.state.features import FEATURE_NAMES, SCHEMA

FLOAT, DOUBLE, INTEGER = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
_OPSET, _IR_VERSION = 18, 8

Operand = str | Tensor | float | list[int]


class Graph:
    states = INPUT

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node and name its result. An operand is such a name, or else a constant."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def serialise(self, actions: str, forecast: str, metadata: dict[str, str]) -> bytes:
        results = zip((actions, forecast), OUTPUTS, strict=True)
        graph = helper.make_graph(
            [*self._nodes, *(helper.make_node("Identity", [a], [b]) for a, b in results)],
            "policy",
            [helper.make_tensor_value_info(INPUT, FLOAT, ["bars", len(FEATURE_NAMES)])],
            [
                helper.make_tensor_value_info(OUTPUTS[0], FLOAT, ["bars", 3]),
                helper.make_tensor_value_info(OUTPUTS[1], FLOAT, ["bars"]),
            ],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="mt5pilot"
        )
        schema = {"schema": str(SCHEMA), "features": " ".join(FEATURE_NAMES)}
        helper.set_model_props(model, metadata | schema)
        serialised: bytes = model.SerializeToString()
        return serialised

    def _constant(self, value: Tensor | float | list[int]) -> str:
        if isinstance(value, Tensor):
            array = value.numpy()
        else:
            array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
