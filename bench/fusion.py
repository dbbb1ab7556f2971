"""`fusion`: an elementwise chain into a row sum, and a graph that reads 2 fields of 1,000."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import roost
from harness import Bench, Call, Peer

SHAPE = 16, 2048, 2048
CHAIN = """
<ir_version: 9, opset_import: ["": 20]>
chain (float[n, h, w] x) => (float[n, h] y)
<float a = {1.5}, float b = {0.25}, int64[1] last = {-1}>
{
    scaled = Mul(x, a)
    shifted = Add(scaled, b)
    bent = Tanh(shifted)
    gate = Sigmoid(x)
    gated = Mul(bent, gate)
    kept = Relu(gated)
    y = ReduceSum<keepdims = 0>(kept, last)
}
"""


def chain(x: torch.Tensor) -> torch.Tensor:
    return torch.relu(torch.tanh(x * 1.5 + 0.25) * torch.sigmoid(x)).sum(-1)


def race_chain(bench: Bench) -> None:
    model = onnx.parser.parse_model(CHAIN).SerializeToString()
    x = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    expected = chain(torch.from_numpy(x[0]).double()).numpy()
    bench.db.put("x", x, place="device")
    bench.db.put_graph("chain", model)

    def in_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Call:
        resident = torch.from_numpy(x).to(bench.torch_device)
        return lambda: function(resident).cpu().numpy()

    def in_onnx_runtime() -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(model, options)
        return lambda: session.run(None, {"x": x})[0]

    def ours() -> Any:
        return bench.db.run("chain", {"x": roost.Key("x")})["y"]

    def check(answer: Any, other: Any) -> None:
        np.testing.assert_allclose((answer if other is None else other)[0], expected, rtol=1e-4)

    compiled: Peer = "PyTorch", "torch.compile", lambda: in_torch(torch.compile(chain))
    eager: Peer = "PyTorch", "eager", lambda: in_torch(chain)
    work = "chain into a row sum, 16 x 2048 x 2048"
    if bench.gpu:
        bench.race("fusion", work, 1, ours, [compiled, eager], check)
    else:
        bench.race("fusion", work, 2, ours, [("ONNX Runtime", "default", in_onnx_runtime)], check)
        bench.race("fusion", "the same, against PyTorch", 1, ours, [compiled, eager], check)
    bench.db.delete("x")


def race_tuples(bench: Bench) -> None:
    field = np.arange(4096, dtype=np.float32)
    fresh = itertools.count()

    def compile_and_run(fields: int) -> Call:
        name = f"tuple{fields}"
        bench.db.put(name, {f"f{i}": field for i in range(fields)}, place="host")

        def call() -> Any:
            g = roost.Graph()
            # A name that is new each time keeps the plan out of the cache.
            total = (g.key(name)["f0"] + g.key(name)[f"f{fields - 1}"]).named(f"sum{next(fresh)}")
            g.output("y", total)
            return bench.db.run(g)["y"]

        return call

    def check(answer: Any, other: Any) -> None:
        np.testing.assert_array_equal(answer if other is None else other, 2 * field)

    small: Peer = "Roost", "2 of 2", lambda: compile_and_run(2)
    work = "compile and run, 2 fields of 1,000"
    bench.race("fusion", work, round(1 / 1.2, 2), compile_and_run(1000), [small], check)


def run(bench: Bench) -> None:
    race_chain(bench)
    race_tuples(bench)
