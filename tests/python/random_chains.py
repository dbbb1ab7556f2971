"""Seeded chains of windows over a signal, and ways to cut a signal into chunks."""

import itertools

import numpy as np

import roost

END = np.iinfo(np.int64).max


class Chain:
    """A graph from `x` [batch, channels, space...] that can stream along `axis`."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.space = self.pick(1, 2)
        self.axis = 2 + self.pick(0, self.space - 1)
        self.channels = min(self.pick(1, 6), 4)
        self.shape = [self.pick(1, 2), self.channels] + [self.pick(3, 5)] * self.space
        self.shape[self.axis] = "t"
        self.may_cut_all = False
        """Whether a slice or a negative pad could leave nothing of a short signal."""
        self.graph = roost.Graph()
        x = self.graph.input("x", "float32", self.shape)
        layers = [self.convolve, self.convolve, self.pool, self.upsample, self.pad, self.cut]
        layers += [self.mix, self.normalise, self.rejoin, self.hourglass, self.transposed]
        for number in range(self.pick(1, 5)):
            x = layers[self.pick(0, len(layers) - 1)](x)
            if self.pick(0, 5) == 0:
                self.graph.output(f"tap{number}", x)
        self.graph.output("y", x)

    def signal(self, length):
        shape = [length if size == "t" else size for size in self.shape]
        return self.rng.standard_normal(shape, np.float32)

    def pick(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def along(self, value, other=1):
        """For each axis of space."""
        return [value if 2 + i == self.axis else other for i in range(self.space)]

    def weights(self, *shape):
        return (self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    def window(self, size, before, after, stride=1, dilation=1):
        """Attributes that keep the extent of the other axis of space."""
        across = self.pick(0, 1)
        return {
            "kernel_shape": self.along(size, 1 + 2 * across),
            "pads": self.along(before, across) + self.along(after, across),
            "strides": self.along(stride),
            "dilations": self.along(dilation),
        }

    def conv(self, x, window, filters=None):
        groups = self.channels if filters is None and self.pick(0, 2) == 0 else 1
        depth, self.channels = self.channels // groups, filters or self.channels
        w = self.weights(self.channels, depth, *window["kernel_shape"])
        return self.graph.op("Conv", x, w, self.weights(self.channels), group=groups, **window)

    def convolve(self, x):
        window = self.window(*(self.pick(*r) for r in [(1, 4), (0, 6), (0, 6), (1, 3), (1, 3)]))
        y = self.conv(x, window, self.pick(1, 9) if self.pick(0, 1) else None)
        return self.graph.op(["Relu", "Tanh", "Identity"][self.pick(0, 2)], y)

    def pool(self, x):
        size = self.pick(1, 4)
        pads = self.pick(0, size - 1), self.pick(0, size - 1)
        window = self.window(size, *pads, self.pick(1, 4), self.pick(1, 2))
        window["ceil_mode"] = self.pick(0, 1)
        if self.pick(0, 1):
            return self.graph.op("MaxPool", x, **window)
        # ONNX leaves open what such a window counts.
        is_unclear = window["ceil_mode"] and max(window["dilations"]) > 1
        counts = 0 if is_unclear else self.pick(0, 1)
        return self.graph.op("AveragePool", x, count_include_pad=counts, **window)

    def upsample(self, x, times=None):
        scales = np.array([1, 1, *self.along(times or self.pick(2, 3))], np.float32)
        return self.graph.op("Resize", x, None, scales, mode="nearest")

    def pad(self, x, before=None, after=None):
        pads = [self.pick(-2, 5), self.pick(-2, 5)] if before is None else [before, after]
        self.may_cut_all |= before is None and min(pads) < 0
        return self.graph.op("Pad", x, pads, np.float32(0.5), [self.axis])

    def cut(self, x):
        self.may_cut_all = True
        end = -self.pick(0, 3) or END
        return self.graph.op("Slice", x, [self.pick(0, 4)], [end], [self.axis], [self.pick(1, 3)])

    def mix(self, x):
        """A product over the channels, which merges the rows with the batch."""
        order = [0, *range(2, 2 + self.space), 1]
        channels, self.channels = self.channels, self.pick(1, 5)
        y = self.graph.op("Transpose", x, perm=order) @ self.weights(channels, self.channels)
        y = y + self.weights(self.channels)
        return self.graph.op("Transpose", y, perm=np.argsort(order).tolist())

    def normalise(self, x):
        return self.graph.op("Softmax", x, axis=1) + x.sum(axis=1, keepdims=True)

    def rejoin(self, x):
        """Branches of one length and different delays."""
        branches = [x]
        for _ in range(self.pick(1, 2)):
            size, dilation = self.pick(2, 3), self.pick(1, 4)
            before = self.pick(0, span := (size - 1) * dilation)
            branches.append(self.conv(x, self.window(size, before, span - before, 1, dilation)))
        branches.append(self.pad(x, delay := self.pick(0, 3), -delay))
        if self.pick(0, 1):
            return sum(branches[1:], x)
        self.channels *= len(branches)
        return self.graph.op("Concat", *branches, axis=1)

    def hourglass(self, x):
        """Down and up again, and cut to the length of what went round."""
        stride = self.pick(2, 3)
        y = self.upsample(self.conv(x, self.window(3, 1, 1, stride)), stride)
        length = self.graph.op("Shape", x, start=self.axis, end=self.axis + 1)
        return x + self.graph.op("Slice", y, [0], length, [self.axis])

    def transposed(self, x):
        size = self.pick(2, 5)
        window = self.window(size, self.pick(0, 1), self.pick(0, 1), self.pick(1, 3))
        w = self.weights(self.channels, self.channels, *window["kernel_shape"])
        return self.graph.op("ConvTranspose", x, w, **window)


def chunks_of(signal, axis, sizes):
    """The sizes are used over and over."""
    ends = itertools.accumulate(itertools.cycle(sizes))
    inside = itertools.takewhile(lambda end: end < signal.shape[axis], ends)
    return np.split(signal, list(inside), axis)


def streamed(db, graph, signal, axis, sizes, output_axis=None):
    """Each output of pushes of `x` and a flush, joined."""
    with db.open_stream(graph, axis=axis) as stream:
        parts = [stream.push({"x": chunk}) for chunk in chunks_of(signal, axis, sizes)]
        parts.append(stream.flush())
    along = axis if output_axis is None else output_axis
    return {name: np.concatenate([part[name] for part in parts], along) for name in parts[0]}
