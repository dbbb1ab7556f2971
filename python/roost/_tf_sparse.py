"""Follows the parts of sparse inputs through TensorFlow's operations.

A rule gives `None` if its inputs are not of a form that it knows.
"""

from dataclasses import replace
from typing import Any

from roost._graph import GraphValue
from roost._tf_dense import subscript
from roost._tf_node import Node, Refusal, Rule
from roost._tf_parts import (
    Bag,
    Columns,
    EmptyRows,
    Entries,
    EntriesShape,
    Extents,
    Indices,
    Inverse,
    Looked,
    MatrixShape,
    Passing,
    RowNumbers,
    Total,
    Width,
)

_MODES = {"SparseSegmentSum": "sum", "SparseSegmentMean": "mean", "SparseSegmentSqrtN": "sqrtn"}


def _whole(n: Node) -> GraphValue:
    """The sparse tensor whose three parts are the first inputs."""
    match n.inputs[:3]:
        case [
            Indices() as indices,
            Entries(is_unique=False, is_squared=False) as values,
            Extents(),
        ]:
            if indices.source is values.source and not (values.tests or values.fill):
                return values.tensor
    raise Refusal("its sparse tensor must be an input, at most scaled or cast")


def _product(n: Node) -> GraphValue:
    n.require("adjoint_a", False)
    return _whole(n) @ (n[3].T if n.attribute("adjoint_b") else n[3])


def _reduce_sum(n: Node) -> GraphValue:
    tensor, axes = _whole(n), n.static(3)
    last = n.op.inputs[0].shape[1] - 1
    if axes not in (-1, [-1], last, [last]):
        raise Refusal("it must reduce the last axis alone")
    return tensor.sum(-1, keepdims=n.attribute("keep_dims"))


def _scaled(n: Node, values: Any, factor: int) -> Entries | None:
    if not isinstance(values, Entries) or values.fill is not None or values.is_squared:
        return None
    if not isinstance(n.constant(factor), int | float):
        return None
    tensor = values.tensor * n[factor] if n.op.type.endswith("Mul") else values.tensor / n[factor]
    return replace(values, tensor=tensor, subject=object())


def _multiply(n: Node) -> Any:
    for first, second in (0, 1), (1, 0):
        match n.inputs[first], n.inputs[second]:
            case Looked(weights=None) as rows, Entries(
                is_unique=False, is_squared=False
            ) as weights:
                is_column = n.rank(first) == n.rank(second)
                return replace(rows, weights=weights) if is_column else None
        if scaled := _scaled(n, n.inputs[first], second):
            return scaled
    return None


def _cast(n: Node) -> Any:
    source, target = n.op.inputs[0].dtype, n.op.outputs[0].dtype
    match n.inputs[0]:
        case RowNumbers() | Columns() | Entries() if source.is_integer and target.is_integer:
            return n.inputs[0] if target.size >= 4 else None
        case Entries() as values if target.is_floating:
            return replace(values, tensor=values.tensor.astype(n.dtype()))
        case Looked(weights=None) as rows if target.is_floating:
            return replace(rows, table=rows.table.astype(n.dtype()))
        case Extents() as extents:
            return replace(extents, dtype=n.dtype())
    return None


def _reshape(n: Node) -> Any:
    shape = n.op.outputs[0].shape
    match n.inputs[0]:
        case Entries() | Passing() | EmptyRows():
            is_column = shape.rank is not None and all(extent == 1 for extent in shape[1:])
            return n.inputs[0] if is_column or isinstance(n.inputs[1], EntriesShape) else None
    return None


def _extent(extents: Extents, axis: int) -> Any:
    axis %= extents.source.rank
    return Width(extents) if axis == extents.source.rank - 1 else extents.leading[axis]


def _strided_slice(n: Node) -> Any:
    match n.inputs[0]:
        case Indices(is_matrix=True) as indices:
            match subscript(n):
                case (slice(start=None, stop=None, step=1), int(axis)):
                    return Columns(indices) if axis % 2 else RowNumbers(indices)
        case Extents() as extents:
            match subscript(n):
                case (int(axis),):
                    return _extent(extents, axis)
    return None


def _slice(n: Node) -> Any:
    extents = n.inputs[0]
    if isinstance(extents, Extents) and n.constant(1) == [0]:
        return extents.leading if n.constant(2) == [extents.source.rank - 1] else None
    return None


def _gather(n: Node) -> Any:
    if n.attribute("batch_dims") or (len(n.inputs) > 2 and n.constant(2) != 0):
        return None
    match n.inputs[:2]:
        case [Indices(is_filled=False) | Entries(fill=None) as part, Passing(tests, True)]:
            return replace(part, tests=part.tests | tests)
        case [Looked(weights=None) as rows, Inverse(unique)] if rows.ids is unique:
            return replace(rows, ids=replace(unique, is_unique=False))
        case [Extents() as extents, _] if isinstance(n.constant(1), int):
            return _extent(extents, n.constant(1))
        case [_, Entries(is_squared=False) | Columns() as ids] if n.rank(1) == 1:
            return Looked(n[0], ids)
    return None


def _unique(n: Node) -> Any:
    if not isinstance(n.inputs[0], Entries | Columns):
        return None
    unique = replace(n.inputs[0], is_unique=True)
    return unique, Inverse(unique)


def _compare(n: Node) -> Any:
    match n.inputs[0]:
        case Entries(is_unique=False, is_squared=False) as values if n.constant(1) == 0:
            return Passing(frozenset({(n.op.type, values.subject)}))
    return None


def _sparse_reshape(n: Node) -> Any:
    match n.inputs:
        case [Indices() as indices, Extents() as extents, MatrixShape(_, width)]:
            if width.extents.source is indices.source:
                is_same = indices.source.rank == 2
                rows = extents.leading.graph.op("ReduceProd", extents.leading, keepdims=0)
                shape = extents if is_same else MatrixShape(rows, width)
                return replace(indices, is_matrix=True), shape
    raise Refusal("it may only merge all axes of a sparse input but the last")


def _fill_empty_rows(n: Node) -> Any:
    match n.inputs[:3]:
        case [Indices() as indices, Entries(fill=None) as values, Extents() | MatrixShape()]:
            if indices.is_matrix and not indices.is_filled:
                filled = replace(indices, is_filled=True)
                return filled, replace(values, fill=n.static(3)), EmptyRows(filled)
    return None


def _segment_sum(n: Node) -> Any:
    match n.inputs:
        case [Looked() as rows, RowNumbers(indices)] if not rows.ids.is_unique:
            return Bag(rows, indices)
        case [Entries(is_unique=False) as weights, RowNumbers(indices)]:
            return Total(weights, indices)
    return None


def _sparse_segments(n: Node) -> Any:
    match n.inputs:
        case [Looked(weights=None) as rows, Inverse(unique), RowNumbers(indices)]:
            return Bag(rows, indices, _MODES[n.op.type]) if rows.ids is unique else None
        case [_, Entries(is_unique=False, is_squared=False) as ids, RowNumbers(indices)]:
            return Bag(Looked(n[0], ids), indices, _MODES[n.op.type])
    return None


def _divide_safely(n: Node) -> Any:
    match n.inputs:
        case [Bag(Looked(weights=Entries() as weights), rows, "sum") as bag, Total() as total]:
            is_own = total.weights.subject is weights.subject and total.rows == rows
            if is_own and total.is_root == total.weights.is_squared:
                return replace(bag, mode="sqrtn" if total.is_root else "mean")
    return None


def _select(n: Node) -> Any:
    match n.inputs:
        case [EmptyRows(indices), _, Bag() as bag] if bag.rows == indices:
            is_zero = n.op.inputs[1].op.type == "ZerosLike"
            return replace(bag, empty_is_zero=True) if is_zero else None
    return None


def _step(n: Node) -> Any:
    """The operations that have a single form."""
    match n.op.type, *n.inputs:
        case ("Shape", Entries()) | ("ConcatV2", EntriesShape(), _, _):
            return EntriesShape()
        case "Fill", EntriesShape(), _ if n.constant(1) is True:
            return Passing(frozenset())
        case "LogicalAnd", Passing(first, False), Passing(second, False):
            return Passing(first | second)
        case "Where", Passing(tests, False):
            return Passing(tests, are_places=True)
        case "Tile", EmptyRows() as empty, _:
            return empty
        case "Pack", GraphValue() as rows, Width() as width:
            return MatrixShape(rows, width)
        case "Pow", Entries(is_squared=False) as weights, _ if n.constant(1) == 2:
            return replace(weights, is_squared=True)
        case "Sqrt", Total(is_root=False) as total:
            return replace(total, is_root=True)
    return None


RULES: dict[str, Rule] = {
    **dict.fromkeys(_MODES, _sparse_segments),
    **dict.fromkeys(
        ["ConcatV2", "Fill", "LogicalAnd", "Pack", "Pow", "Shape", "Sqrt", "Tile", "Where"], _step
    ),
    "Cast": _cast,
    "DivNoNan": _divide_safely,
    "ExpandDims": _reshape,
    "GatherV2": _gather,
    "Greater": _compare,
    "GreaterEqual": _compare,
    "Mul": _multiply,
    "RealDiv": lambda n: _scaled(n, n.inputs[0], 1),
    "Reshape": _reshape,
    "ResourceGather": _gather,
    "SegmentSum": _segment_sum,
    "Select": _select,
    "Slice": _slice,
    "SparseDenseCwiseDiv": lambda n: _scaled(n, n.inputs[1], 3),
    "SparseDenseCwiseMul": lambda n: _scaled(n, n.inputs[1], 3),
    "SparseFillEmptyRows": _fill_empty_rows,
    "SparseReduceSum": _reduce_sum,
    "SparseReshape": _sparse_reshape,
    "SparseTensorDenseMatMul": _product,
    "StridedSlice": _strided_slice,
    "Unique": _unique,
}
