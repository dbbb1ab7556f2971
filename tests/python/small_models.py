"""ONNX models that are small enough to check by eye."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHTS = np.arange(12, dtype="f4").reshape(4, 3) - 5


def model_of(nodes, outputs, **weights):
    """Its input is `x`, float32 [n, 4]."""
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", None]) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def layer(weights=WEIGHTS):
    """`product` is `x @ weights`, and `y` that without its negative values."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name="multiply"),
        helper.make_node("Relu", ["product"], ["y"], name="rectify"),
    ]
    return model_of(nodes, ["y", "product"], w=weights)


def save_with_weights_apart(model, path):
    onnx.save(model, path, save_as_external_data=True, location="weights.data", size_threshold=0)
