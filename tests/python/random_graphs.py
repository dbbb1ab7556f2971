"""Seeded random ONNX models, whose shapes are tracked so that every one is valid."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper


@dataclass
class Value:
    name: str
    shape: tuple


class Model:
    """Values stay near 1, and no operator jumps, so rounding is all that can differ."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.values = [], [], {}, []
        sizes = [1, 2, 3, 4, 6, 8] + [17, 64] * (seed % 4 == 0)
        self.new_input(self.rng.choice(sizes, self.rng.integers(1, 5)))
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("add_")]
        steps += [self.add_unary, self.add_binary] * 3
        for _ in range(self.rng.integers(3, 25)):
            x = self.values[-min(len(self.values), self.rng.geometric(0.5))]
            if (made := self.pick(steps)(x)) and math.prod(made.shape) <= 100_000:
                self.values.append(made)
        read = {name for node in self.nodes for name in node.input}
        last = self.op("Identity", [self.values[-1]], self.values[-1].shape)
        made = [value for value in self.values if value.name not in self.inputs]
        self.outputs = [last] + [v for v in made if v.name not in read or self.rng.random() < 0.1]

    def proto(self):
        def declare(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            self.nodes,
            "random",
            [declare(name, array.shape) for name, array in self.inputs.items()],
            [declare(value.name, value.shape) for value in self.outputs],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, x):
        return int(self.rng.integers(len(x.shape)))

    def new_input(self, shape):
        value = Value(f"x{len(self.inputs)}", tuple(int(size) for size in shape))
        self.inputs[value.name] = self.rng.standard_normal(value.shape, np.float32)
        self.values.insert(0, value)
        return value

    def const(self, array, dtype=np.int64):
        array = np.asarray(array, dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Value(self.constants[-1].name, array.shape)

    def weights(self, shape, scale=1.0):
        return self.const(self.rng.standard_normal(shape) * scale, np.float32)

    def op(self, op, inputs, shape, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [x.name for x in inputs], [name], **attributes))
        return Value(name, tuple(int(size) for size in shape))

    def partner(self, x):
        """An earlier value, a new input or weights that broadcast to `x`."""
        shape = [size if self.rng.random() < 0.7 else 1 for size in x.shape]
        shape = shape[self.rng.integers(len(shape) + 1) * (self.rng.random() < 0.3) :]
        fits = [
            y
            for y in self.values
            if len(y.shape) <= len(x.shape)
            and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
        ]
        if self.rng.random() < 0.6 and fits:
            return self.pick(fits)
        return self.new_input(shape) if shape and self.rng.random() < 0.4 else self.weights(shape)

    def add_unary(self, x):
        names = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Gelu", "Softplus", "Sin", "Elu"]
        return self.op(self.pick(names), [x], x.shape)

    def add_binary(self, x):
        operands = [x, self.partner(x)][:: self.pick([1, -1])]
        name = self.pick(["Add", "Add", "Sub", "Mul", "Max", "Min"])
        result = self.op(name, operands, x.shape)
        return self.op("Tanh", [result], x.shape) if name == "Mul" else result

    def add_where(self, x):
        mask = self.const(self.rng.random(x.shape[-1:]) < 0.5, np.bool_)
        return self.op("Where", [mask, x, self.partner(x)], x.shape)

    def add_transpose(self, x):
        order = self.rng.permutation(len(x.shape)).tolist()
        return self.op("Transpose", [x], [x.shape[axis] for axis in order], perm=order)

    def add_reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.rng.integers(4)):
            shape.append(self.pick([size for size in range(1, 65) if rest % size == 0]))
            rest //= shape[-1]
        shape = self.rng.permutation([*shape, rest])
        return self.op("Reshape", [x, self.const(shape)], shape)

    def add_slice(self, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, 3, -1, -2])
        start = int(self.rng.integers(x.shape[axis]))
        shape = list(x.shape)
        shape[axis] = len(range(x.shape[axis])[start::step])
        bounds = [start], [2**30 * np.sign(step)], [axis], [step]
        return self.op("Slice", [x, *map(self.const, bounds)], shape)

    def add_concat(self, x):
        axis = self.axis(x)
        alike = [y for y in self.values if y.shape == x.shape]
        parts = [x] + [self.pick(alike) for _ in range(self.rng.integers(3))]
        shape = list(x.shape)
        shape[axis] *= len(parts)
        return self.op("Concat", parts, shape, axis=axis)

    def add_expand(self, x):
        shape = [self.pick([1, 3]) if size == 1 else size for size in x.shape]
        shape = [2] * (len(shape) < 4) + shape
        return self.op("Expand", [x, self.const(shape)], shape)

    def add_pad(self, x):
        pads = self.rng.integers(3, size=(2, len(x.shape))) * (self.rng.random(len(x.shape)) < 0.5)
        mode = self.pick(["constant", "edge"])
        return self.op("Pad", [x, self.const(pads.ravel())], x.shape + pads.sum(0), mode=mode)

    def add_gather(self, x):
        axis = self.axis(x)
        size = x.shape[axis]
        indices = self.rng.integers(-size, size, self.pick([(1,), (3,), (2, 2), (70,)]))
        shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
        return len(shape) <= 5 and self.op("Gather", [x, self.const(indices)], shape, axis=axis)

    def add_reduce(self, x):
        axes = sorted({self.axis(x) for _ in range(self.rng.integers(1, 3))})
        keep = len(axes) == len(x.shape) or self.rng.random() < 0.6
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
        name = self.pick(["ReduceMean", "ReduceMax", "ReduceMin"])
        result = self.op(name, [x, self.const(axes)], shape, keepdims=int(keep))
        return self.op("Sub", [x, result], x.shape) if keep and self.rng.random() < 0.5 else result

    def add_softmax(self, x):
        return self.op(self.pick(["Softmax", "LogSoftmax"]), [x], x.shape, axis=self.axis(x))

    def add_layer_norm(self, x):
        inputs = [x, self.weights(x.shape[-1:]), self.weights(x.shape[-1:])]
        return self.op("LayerNormalization", inputs, x.shape, epsilon=0.5)

    def add_cumsum(self, x):
        running = self.op("CumSum", [x, self.const(self.axis(x))], x.shape)
        return math.prod(x.shape) < 500 and self.op("Tanh", [running], x.shape)

    def add_matmul(self, x):
        depth, width = x.shape[-1], self.pick([1, 3, 16, 40])
        batch = self.pick([(), (), x.shape[:-2], (1,) * len(x.shape[:-2])])
        w = self.weights((*batch, depth, width), 1 / math.sqrt(depth))
        y = self.op("MatMul", [x, w], (*x.shape[:-1], width))
        if self.rng.random() < 0.6:
            y = self.op("Add", [y, self.weights((width,))], y.shape)
        return self.op(self.pick(["Relu", "Gelu", "Identity"]), [y], y.shape)

    def add_attention(self, x):
        if len(x.shape) < 2 or x.shape[-2] > 64:
            return None
        q, k, v = (self.pick([y for y in self.values if y.shape == x.shape]) for _ in range(3))
        *batch, rows, width = x.shape
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        k = self.op("Transpose", [k], (*batch, width, rows), perm=order)
        scores = self.op("MatMul", [q, k], (*batch, rows, rows))
        scores = self.op("Div", [scores, self.const(width, np.float32)], scores.shape)
        if self.rng.random() < 0.5:
            scores = self.op("Add", [scores, self.partner(scores)], scores.shape)
        return self.op("MatMul", [self.op("Softmax", [scores], scores.shape), v], x.shape)

    def window(self, x):
        """The attributes of a window over the axes after the second, and their new sizes."""
        sizes = [min(size, self.pick([1, 2, 3])) for size in x.shape[2:]]
        strides = [self.pick([1, 1, 2]) for _ in sizes]
        pads = [int(self.rng.integers(size)) for size in sizes]
        every = zip(x.shape[2:], sizes, strides, pads, strict=True)
        space = [(extent + 2 * pad - size) // stride + 1 for extent, size, stride, pad in every]
        return {"kernel_shape": sizes, "strides": strides, "pads": pads * 2}, space

    def add_conv(self, x):
        if len(x.shape) < 3:
            return None
        attributes, space = self.window(x)
        groups = self.pick([1, 1, x.shape[1]])
        filters = groups * self.pick([1, 2, 5])
        each = (x.shape[1] // groups, *attributes["kernel_shape"])
        w = self.weights((filters, *each), 1 / math.sqrt(math.prod(each)))
        inputs = [x, w] + [self.weights((filters,))] * self.pick([0, 1])
        y = self.op("Conv", inputs, (x.shape[0], filters, *space), group=groups, **attributes)
        if self.rng.random() < 0.5:
            spread = self.const(self.rng.uniform(0.5, 2, filters), np.float32)
            moments = [self.weights((filters,)) for _ in range(3)]
            y = self.op("BatchNormalization", [y, *moments, spread], y.shape)
        return y

    def add_pool(self, x):
        if len(x.shape) < 3:
            return None
        attributes, space = self.window(x)
        name = self.pick(["MaxPool", "AveragePool"])
        return self.op(name, [x], (*x.shape[:2], *space), **attributes)
