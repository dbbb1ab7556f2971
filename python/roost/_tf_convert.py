"""Walks a traced TensorFlow graph, and notes all that cannot be converted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from roost import _tf_dense, _tf_sparse
from roost._error import Error
from roost._graph import Graph, GraphValue
from roost._tf_node import Constant, Converted, Node, Refusal, Traced

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
# Each output is the input in its place.
_PASSING = {
    "CheckNumerics",
    "EnsureShape",
    "Identity",
    "IdentityN",
    "PlaceholderWithDefault",
    "PreventGradient",
    "ReadVariableOp",
    "Snapshot",
    "StopGradient",
}
_KNOWN = {*_CALLS, *_PASSING, *_tf_dense.RULES, *_tf_sparse.RULES, "Const"}
_WRITES = ("Assign", "ResourceApply", "ResourceScatter", "ResourceStridedSliceAssign")


def _needed(graph: Any) -> list[Any]:
    """The operations that lead to an output, each after its inputs."""
    order, seen = [], {tensor.op for tensor in graph.inputs}
    stack = [(tensor.op, False) for tensor in graph.outputs]
    while stack:
        op, is_ready = stack.pop()
        if is_ready:
            order.append(op)
        elif op not in seen:
            seen.add(op)
            stack += [(op, True), *((tensor.op, False) for tensor in op.inputs)]
    return order


class Converter:
    """`None` stands for a tensor that could not be converted, for a reason already noted."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._refused: dict[str, list[str]] = {}

    def refuse(self, what: str, place: str) -> None:
        self._refused.setdefault(what, []).append(place)

    def check(self) -> None:
        lines = [
            f"{what}, at {places[0]!r}" + (f" and {len(places) - 1} more" if places[1:] else "")
            for what, places in sorted(self._refused.items())
        ]
        if lines:
            raise Error("unsupported", "\n  ".join(["the model cannot be converted:", *lines]))

    def constant(self, array: Any, place: str) -> Constant | None:
        array = np.asarray(array)
        if array.dtype.kind in "OSUc":
            self.refuse("a constant of strings or complex numbers", place)
            return None
        return Constant(self.graph, array)

    def captured(self, value: Any, placeholder: Any) -> Converted | None:
        """A variable's present value, or a tensor that the function closes over."""
        if value.dtype != tf.resource:
            return self.constant(value, placeholder.op.name)
        # Only this says whether the handle is a variable's, and of which type.
        described = getattr(value, "_handle_data", None)
        if described is None or not described.shape_and_type:
            return Traced()  # Whatever reads it is refused by its own name.
        dtype = tf.as_dtype(described.shape_and_type[0].dtype)
        held = tf.raw_ops.ReadVariableOp(resource=value, dtype=dtype)
        return self.constant(held, placeholder.op.name)

    def call(self, graph: Any, arguments: Sequence[Converted | None]) -> list[Converted | None]:
        """The outputs of a `FuncGraph`."""
        for op in graph.get_operations():
            if op.type.startswith(_WRITES):
                self.refuse(f"{op.type} (a served model cannot change a variable)", op.name)
        values = {t.name: value for t, value in zip(graph.inputs, arguments, strict=True)}
        for op in _needed(graph):
            results = self._convert(op, [values.get(tensor.name) for tensor in op.inputs])
            values.update(zip((tensor.name for tensor in op.outputs), results, strict=False))
            for tensor in op.outputs[len(results) :] if results else ():
                if tensor.consumers():
                    self.refuse(f"{op.type} (its output {tensor.value_index})", op.name)
        return [values.get(tensor.name) for tensor in graph.outputs]

    def _convert(self, op: Any, inputs: list[Converted | None]) -> Sequence[Converted | None]:
        if op.type not in _KNOWN:
            self.refuse(op.type, op.name)
            return ()
        if op.type in _PASSING:
            return inputs
        if op.type in _CALLS:
            return self.call(op.graph._get_function(op.get_attr("f").name).graph, inputs)
        if op.type == "Const":
            return [self.constant(tf.make_ndarray(op.get_attr("value")), op.name)]
        known = [value for value in inputs if value is not None]
        if len(known) < len(inputs):
            return ()
        try:
            results = self._apply(Node(self.graph, op, known))
        except (Refusal, Error) as refusal:
            self.refuse(f"{op.type} ({refusal})", op.name)
            return ()
        return [results] if isinstance(results, GraphValue | Traced) else list(results)

    def _apply(self, node: Node) -> Any:
        op = node.op
        # Axes are often computed from ranks.
        if len(op.outputs) == 1 and op.outputs[0].dtype == tf.int32:
            value = tf.get_static_value(op.outputs[0])
            if value is not None:
                return Constant(self.graph, np.asarray(value, np.int32))
        for rules in _tf_sparse.RULES, _tf_dense.RULES:
            if op.type in rules and (results := rules[op.type](node)) is not None:
                return results
        raise Refusal("it is known only as a part of a lookup of a sparse input")
