"""Builds small ONNX models, and compares their outputs."""

import numpy as np
import onnx
from onnx import helper


def port(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model_of(nodes, inputs, outputs, weights=None, opset=21, functions=(), domains=()):
    """`inputs` are ports, `outputs` names, and `weights` a dict of arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in domains)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def one_node(op, inputs, outputs=1, opset=21, **attributes):
    """A model of one node, and its inputs by name. An input that is `None` is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    ports = [port(name, value.dtype, value.shape) for name, value in feeds.items()]
    node = helper.make_node(op, names, results, **attributes)
    return model_of([node], ports, results, opset=opset).SerializeToString(), feeds


def assert_same(actual, expected, rtol, atol):
    """Types, shapes and integers must be equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
