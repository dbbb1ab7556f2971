"""TensorFlow's operations on dense tensors, written as Roost's."""

from typing import Any

import numpy as np

from roost._graph import GraphValue
from roost._tf_node import Node, Refusal, Rule

_SAME_NAME = """Abs Acos Asin Atan Ceil Cos Cosh Elu Equal Erf Exp Expm1 Floor Greater Less Log
    Log1p LogSoftmax Neg Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softmax Softplus
    Softsign Sqrt Tan Tanh Tile Add Sub Mul Div Range"""
_OTHER_NAME = {
    "AddN": "Sum",
    "AddV2": "Add",
    "BroadcastTo": "Expand",
    "GatherNd": "GatherND",
    "GreaterEqual": "GreaterOrEqual",
    "Inv": "Reciprocal",
    "IsInf": "IsInf",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "Rint": "Round",
    "SelectV2": "Where",
}
_REDUCTIONS = {
    "All": "ReduceMin",
    "Any": "ReduceMax",
    "Max": "ReduceMax",
    "Mean": "ReduceMean",
    "Min": "ReduceMin",
    "Prod": "ReduceProd",
    "Sum": "ReduceSum",
}


def _like(op: str) -> Rule:
    return lambda n: n.add(op, *n.all())


def _reduce(n: Node) -> GraphValue:
    axes, keepdims = n[1].reshape(-1), n.attribute("keep_dims")
    return n.add(_REDUCTIONS[n.op.type], n[0], axes, keepdims=keepdims, noop_with_empty_axes=1)


def _product(n: Node, flags: tuple[str, str]) -> GraphValue:
    factors = n.all()
    for index, flag in enumerate(flags):
        if n.attribute(flag):
            *batch, rows, columns = range(n.rank(index))
            factors[index] = n.add("Transpose", factors[index], perm=[*batch, columns, rows])
    return factors[0] @ factors[1]


def _bias_add(n: Node) -> GraphValue:
    n.require("data_format", "NHWC")
    return n[0] + n[1]


def _batch_norm(n: Node) -> GraphValue:
    """Keras 2 also writes a layer norm as one, in training mode."""
    rank = n.rank(0)
    channels = 1 if n.attribute("data_format").startswith("NC") else rank - 1
    shape = [-1 if axis == channels else 1 for axis in range(rank)]
    others = [axis for axis in range(rank) if axis != channels]
    if n.attribute("is_training"):
        centred = n[0] - n[0].mean(others, keepdims=True)
        variance = (centred * centred).mean(others, keepdims=True)
    else:
        centred, variance = n[0] - n[3].reshape(shape), n[4].reshape(shape)
    scale = n[1].reshape(shape) / (variance + n.attribute("epsilon")).sqrt()
    return n.add("Add", centred * scale, n[2].reshape(shape))


def _is_integral(n: Node) -> bool:
    return bool(n.op.outputs[0].dtype.is_integer)


def _floor_div(n: Node) -> GraphValue:
    if _is_integral(n):
        return (n[0] - n.add("Mod", n[0], n[1])) / n[1]
    return n.add("Floor", n[0] / n[1])


def _floor_mod(n: Node) -> GraphValue:
    if _is_integral(n):
        return n.add("Mod", n[0], n[1])
    rest = n.add("Mod", n[0], n[1], fmod=1)
    return n.add("Where", (rest != 0) & ((rest < 0) != (n[1] < 0)), rest + n[1], rest)


def _select(n: Node) -> GraphValue:
    """Here a list of conditions runs along the first axis, not the last."""
    spare = (None,) * (n.rank(1) - n.rank(0))
    return n.add("Where", n[0][(..., *spare)], n[1], n[2])


def _filled(n: Node, value: int) -> GraphValue:
    return n.add("Expand", n.graph.const(value).astype(n.dtype()), n.add("Shape", n[0]))


def _pack(n: Node) -> GraphValue:
    axis = n.attribute("axis")
    return n.add("Concat", *(n.add("Unsqueeze", part, axes=[axis]) for part in n.all()), axis=axis)


def _unpack(n: Node) -> list[GraphValue]:
    return [n.add("Gather", n[0], i, axis=n.attribute("axis")) for i in range(n.attribute("num"))]


def _split(n: Node) -> Any:
    count = n.attribute("num_split")
    return n.graph.op("Split", n[1], axis=n.static(0), num_outputs=count, outputs=count)


def _split_sizes(n: Node) -> Any:
    sizes, axis = np.array(n.static(1)), n.static(2)
    rest = n.add("Shape", n[0])[axis] - int(sizes[sizes >= 0].sum())
    return n.graph.op(
        "Split", n[0], n.add("Where", sizes < 0, rest, sizes), axis=axis, outputs=len(sizes)
    )


def _slice(n: Node) -> GraphValue:
    starts, sizes = n[1].astype("int64"), n[2].astype("int64")
    return n.add("Slice", n[0], starts, n.add("Where", sizes < 0, 2**62, starts + sizes))


def subscript(n: Node) -> tuple[Any, ...]:
    """What stood between the brackets of a StridedSlice."""
    parts: list[Any] = []
    for at, (start, stop, step) in enumerate(zip(*map(n.static, (1, 2, 3)), strict=True)):
        is_open, has_no_end, is_dots, is_new, is_index = (
            n.attribute(f"{mask}_mask") >> at & 1
            for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        )
        span = slice(None if is_open else start, None if has_no_end else stop, step)
        parts.append(... if is_dots else None if is_new else start if is_index else span)
    return tuple(parts)


def _gather(n: Node) -> GraphValue:
    n.require("batch_dims", 0)
    return n.add("Gather", n[0], n[1], axis=n.static(2) if len(n.inputs) > 2 else 0)


def _pad(n: Node) -> GraphValue:
    return n.add("Pad", n[0], n[1].T.reshape(-1), *n.all()[2:])


def _one_hot(n: Node) -> GraphValue:
    """ONNX's would count a negative index from the end."""
    n.require("axis", -1)
    places = n.add("Range", 0, n[1].astype("int64"), 1)
    return n.add("Where", n[0].astype("int64")[..., None] == places, n[2], n[3])


def _bucketize(n: Node) -> GraphValue:
    boundaries = n.add("CastLike", np.array(n.attribute("boundaries")), n[0])
    return (~(n[0][..., None] < boundaries)).astype("int32").sum(-1)


def _band(n: Node) -> GraphValue:
    band, below, above = n[0], n.static(1), n.static(2)
    if below >= 0:
        band = n.add("Trilu", band, -below, upper=1)
    return band if above < 0 else n.add("Trilu", band, above, upper=0)


def _top(n: Node) -> tuple[GraphValue, GraphValue]:
    values, places = n.graph.op("TopK", n[0], n[1].reshape(1))
    return values, places.astype(n.dtype(1))


def _place_of(n: Node) -> GraphValue:
    return n.add(n.op.type, n[0], axis=n.static(1), keepdims=0).astype(n.dtype())


def _cast(n: Node) -> GraphValue:
    if n.attribute("Truncate"):
        raise Refusal("it must round, not truncate")
    return n[0].astype(n.dtype())


RULES: dict[str, Rule] = {
    **{name: _like(name) for name in _SAME_NAME.split()},
    **{name: _like(ours) for name, ours in _OTHER_NAME.items()},
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(
        ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"], lambda n: _product(n, ("adj_x", "adj_y"))
    ),
    "ArgMax": _place_of,
    "ArgMin": _place_of,
    "BiasAdd": _bias_add,
    "Bucketize": _bucketize,
    "Cast": _cast,
    "ClipByValue": lambda n: n.add("Max", n.add("Min", n[0], n[2]), n[1]),
    "ConcatV2": lambda n: n.add("Concat", *n.all()[:-1], axis=n.static(-1)),
    "Cumsum": lambda n: n.add(
        "CumSum", n[0], n[1], exclusive=n.attribute("exclusive"), reverse=n.attribute("reverse")
    ),
    "DivNoNan": lambda n: n.add("Where", n[1] == 0, 0, n[0] / n[1]),
    "Einsum": lambda n: n.add("Einsum", *n.all(), equation=n.attribute("equation")),
    "Erfc": lambda n: 1 - n.add("Erf", n[0]),
    "ExpandDims": lambda n: n.add("Unsqueeze", n[0], n[1].reshape(1)),
    "Fill": lambda n: n.add("Expand", n[1], n[0]),
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "FusedBatchNormV3": _batch_norm,
    "GatherV2": _gather,
    "IsFinite": lambda n: abs(n[0]) < float("inf"),
    "LeakyRelu": lambda n: n.add("LeakyRelu", n[0], alpha=n.attribute("alpha")),
    "MatMul": lambda n: _product(n, ("transpose_a", "transpose_b")),
    "MatrixBandPart": _band,
    "MulNoNan": lambda n: n.add("Where", n[1] == 0, 0, n[0] * n[1]),
    "NotEqual": lambda n: n[0] != n[1],
    "OneHot": _one_hot,
    "OnesLike": lambda n: _filled(n, 1),
    "Pack": _pack,
    "Pad": _pad,
    "PadV2": _pad,
    "Rank": lambda n: n.add("Size", n.add("Shape", n[0])).astype("int32"),
    "Relu6": lambda n: n.add("Clip", n[0], 0, 6),
    "Reshape": lambda n: n.add("Reshape", n[0], n[1], allowzero=1),
    "ResourceGather": _gather,
    "Rsqrt": lambda n: 1 / n[0].sqrt(),
    "Select": _select,
    "Shape": lambda n: n.add("Shape", n[0]).astype(n.dtype()),
    "Size": lambda n: n.add("Size", n[0]).astype(n.dtype()),
    "Slice": _slice,
    "Split": _split,
    "SplitV": _split_sizes,
    "Square": lambda n: n[0] * n[0],
    "SquaredDifference": lambda n: (n[0] - n[1]) ** 2,
    "Squeeze": lambda n: n.add("Squeeze", n[0], axes=n.attribute("squeeze_dims") or None),
    "StridedSlice": lambda n: n[0][subscript(n)],
    "TopKV2": _top,
    "Transpose": lambda n: n.add("Transpose", n[0], perm=n.static(1)),
    "Unpack": _unpack,
    "ZerosLike": lambda n: _filled(n, 0),
}
