"""What the rules that convert TensorFlow's operations are given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from roost._graph import Graph, GraphValue
from roost._values import Array


class Refusal(Exception):
    """Says why an operation cannot be converted."""


class Traced:
    """A tensor that enters the graph only if something needs it as a dense value."""

    @property
    def dense(self) -> GraphValue:
        raise Refusal("it cannot work on the entries of a sparse input")


@dataclass(eq=False)
class Constant(Traced):
    graph: Graph
    array: Array

    @cached_property
    def dense(self) -> GraphValue:
        return self.graph.const(self.array)


Converted: TypeAlias = GraphValue | Traced


def to_dense(value: Converted) -> GraphValue:
    return value.dense if isinstance(value, Traced) else value


@dataclass
class Node:
    """A `tf.Operation`, and what its inputs have become."""

    graph: Graph
    op: Any
    inputs: list[Converted]

    def __getitem__(self, index: int) -> GraphValue:
        return to_dense(self.inputs[index])

    def all(self) -> list[GraphValue]:
        return [to_dense(value) for value in self.inputs]

    def add(self, op: str, *inputs: Any, **attributes: Any) -> GraphValue:
        value: GraphValue = self.graph.op(op, *inputs, **attributes)
        return value

    def constant(self, index: int) -> Any:
        """As Python's numbers and lists; `None` if it is computed."""
        value = self.inputs[index]
        return value.array.tolist() if isinstance(value, Constant) else None

    def static(self, index: int) -> Any:
        if (value := self.constant(index)) is None:
            raise Refusal(f"its input {index} must be a constant")
        return value

    def attribute(self, name: str) -> Any:
        value = self.op.get_attr(name)
        return value.decode() if isinstance(value, bytes) else value

    def require(self, name: str, wanted: object) -> None:
        if self.attribute(name) != wanted:
            raise Refusal(f"its {name} must be {wanted}")

    def rank(self, index: int) -> int:
        rank: int | None = self.op.inputs[index].shape.rank
        if rank is None:
            raise Refusal(f"the rank of its input {index} must be known")
        return rank

    def dtype(self, output: int = 0) -> str:
        name: str = self.op.outputs[output].dtype.name
        return name


Rule: TypeAlias = Callable[[Node], Any]
