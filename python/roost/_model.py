"""The forms in which a graph can be given. ONNX is read here, without the GIL."""

import os
from typing import Protocol, TypeAlias

from roost import _native
from roost._error import wrong_type
from roost._graph import Graph
from roost._values import to_path


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = Graph | os.PathLike[str] | bytes | bytearray | memoryview | _Serializable


def to_model(graph: object) -> _native.Graph | _native.Model:
    """Of a `Graph`, or of ONNX: a path, the bytes of a file, or an `onnx.ModelProto`."""
    if isinstance(graph, Graph):
        return graph._graph
    if isinstance(graph, _native.Model):
        return graph
    if isinstance(graph, str | os.PathLike):
        return _native.read_onnx(to_path(graph))
    if isinstance(graph, bytes | bytearray | memoryview):
        return _native.parse_onnx(bytes(graph))
    if hasattr(graph, "SerializeToString"):
        return _native.parse_onnx(graph.SerializeToString())
    raise wrong_type("the graph", "a roost.Graph, or an ONNX model, its path or its bytes", graph)
