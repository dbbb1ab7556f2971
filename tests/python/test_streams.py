"""Pushes and a flush equal one run over the whole signal; what cannot is refused by name."""

import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import roost
from random_chains import END, Chain, chunks_of, streamed
from reference import device_totals


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value, rtol=1e-4, atol=1e-4, strict=True)


def graph_of(function, shape=(1, 2, "t"), dtype="float32"):
    g = roost.Graph()
    g.output("y", function(g, g.input("x", dtype, shape)))
    return g


def two_convolutions(rng):
    first, second = rng.standard_normal((2, 8, 8, 3), np.float32) / 4

    def layers(g, x):
        x = g.op("Relu", g.op("Conv", x, first, pads=[2, 0]))
        return g.op("Conv", x, second, pads=[8, 0], dilations=[4])

    return graph_of(layers, (1, 8, "t"))


def check_chain(db, seed):
    chain = Chain(seed)
    db.put_graph("chain", chain.graph)
    pick = chain.pick
    for length, sizes in [
        (pick(40, 50) if chain.may_cut_all else pick(1, 12), [pick(1, 3)]),
        (pick(60, 150), [pick(5, 24)]),
        (pick(150, 300), [pick(0, 2), pick(0, 9), pick(20, 90), 0]),
    ]:
        signal = chain.signal(length)
        got = streamed(db, "chain", signal, chain.axis, sizes)
        try:
            whole = db.run("chain", {"x": signal})
        except roost.Error:
            assert length < 150  # Too short for a window.
            continue
        assert_same(got, whole)


@pytest.mark.parametrize("node", ["cpu:0", "deferred:0", "cuda:0"], indirect=True)
def test_random_chains_and_chunks_equal_the_whole_run(db):
    on_gpu = db.stats()["devices"][0]["name"].startswith("cuda")  # Where compiling is slow.
    for seed in range(4 if on_gpu else 60):
        check_chain(db, seed)


def test_twenty_equal_pushes_replay_one_plan_and_equal_one_run(db, rng):
    db.put_graph("g", two_convolutions(rng))
    signal = rng.standard_normal((1, 8, 20 * 16), np.float32)
    parts, counts = [], []
    with db.open_stream("g", axis=2) as stream:
        for chunk in chunks_of(signal, 2, [16]):
            parts.append(stream.push({"x": chunk})["y"])
            counts.append(db.stats())
        assert stream.flush()["y"].shape == (1, 8, 0)
    assert {part.shape for part in parts} == {(1, 8, 16)}
    assert_same({"y": np.concatenate(parts, 2)}, db.run("g", {"x": signal}))
    assert counts[1]["compilations"] == counts[-1]["compilations"]
    early, late = device_totals(counts[4]), device_totals(counts[-1])
    for unchanged in "driver_allocations", "used_bytes", "packings":
        assert early[unchanged] == late[unchanged]
    for traffic in "bytes_in", "bytes_out":
        assert late[traffic] - early[traffic] == 15 * parts[0].nbytes


def test_no_row_is_computed_twice(local):
    """A row that was computed again would see the new gain."""
    g = roost.Graph()
    x, gain = g.input("x", "float32", [1, 1, "t"]), g.input("gain", "float32", [])
    ones = np.ones((1, 1, 3), np.float32)
    g.output("y", g.op("Conv", g.op("Conv", x, ones, pads=[2, 0]) * gain, ones, pads=[1, 1]))
    signal, gains = np.arange(12, dtype=np.float32), [1, 10, 100]
    with local.open_stream(g, axis=2) as stream:
        chunks = signal.reshape(3, 1, 1, 4)
        parts = [stream.push({"x": x, "gain": gain}) for x, gain in zip(chunks, gains, strict=True)]
        parts.append(stream.flush())
    inner = np.convolve(signal, np.ones(3))[:12] * np.repeat(gains, 4)
    got = np.concatenate([part["y"] for part in parts], 2)
    assert got.ravel().tolist() == np.convolve(inner, np.ones(3), "same").tolist()


class Codec(nn.Module):
    """The ways in which PyTorch's users write causal layers."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv1d(1, 8, 8, stride=4)
        self.norm = nn.BatchNorm1d(8)
        self.chomped = nn.Conv1d(8, 8, 3, padding=4, dilation=2)
        self.gate = nn.Conv1d(8, 16, 2, dilation=3)
        self.layer_norm, self.linear = nn.LayerNorm(8), nn.Linear(8, 8)
        self.up = nn.ConvTranspose1d(8, 1, 4, stride=2)

    def forward(self, x):
        x = functional.elu(self.norm(self.down(functional.pad(x, (4, 0)))))
        x = x + self.chomped(x)[:, :, :-4]
        x = x + functional.glu(self.gate(functional.pad(x, (3, 0))), 1)
        x = self.linear(self.layer_norm(x.transpose(1, 2))).transpose(1, 2)
        return self.up(functional.interpolate(x, scale_factor=2.0))[..., :-2]


@pytest.mark.filterwarnings("ignore")
def test_a_causal_model_from_pytorch_answers_each_chunk_at_once(local, rng):
    torch.manual_seed(0)
    model, file = Codec().eval(), io.BytesIO()
    signal = rng.standard_normal((2, 1, 96), np.float32)
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "n", 2: "t"}}}
    torch.onnx.export(model, (torch.from_numpy(signal),), file, dynamo=False, **names)
    with local.open_stream(file.getvalue(), axis=-1) as stream:
        parts = [stream.push({"x": chunk})["y"] for chunk in chunks_of(signal, 2, [16])]
    assert {part.shape for part in parts} == {(2, 1, 16)}
    expected = model(torch.from_numpy(signal)).detach().numpy()
    assert_same({"y": np.concatenate(parts, 2)}, {"y": expected})


def test_frames_several_types_and_an_axis_that_moves(db, rng):
    def frames(g, x):
        x = g.op("Reshape", g.op("Pad", x, [0, 4, 0, 0]), [2, -1, 4])
        x = g.op("Pad", g.op("Cast", x, to=11), [0, 0, 0, 0, 1, 0]) + g.op(
            "Pad", g.op("Cast", x, to=11), [0, 1, 0, 0, 0, 0]
        )
        return g.op("Transpose", x, perm=[1, 0, 2])

    g = graph_of(frames, (2, "t"), "int32")
    signal = rng.integers(100, size=(2, 40), dtype=np.int32)
    assert_same(streamed(db, g, signal, 1, [3, 7], output_axis=0), db.run(g, {"x": signal}))
    with db.open_stream(g, axis=1) as stream:
        stream.push({"x": signal[:, :7]})
        with pytest.raises(roost.Error, match=r"Reshape.*\[2, 11\]"):
            stream.flush()
        stream.push({"x": signal[:, 7:8]})
        assert stream.flush()["y"].shape == (1, 2, 4)


def test_a_spectrogram_streams(local, rng):
    window = np.hanning(40).astype(np.float32)
    g = graph_of(lambda g, x: g.op("STFT", x, np.int64(16), window), (1, "t", 1))
    signal = rng.standard_normal((1, 333, 1), np.float32)
    assert_same(streamed(local, g, signal, 1, [50]), local.run(g, {"x": signal}))


def test_two_signals_through_stored_weights_on_two_devices(rng):
    with roost.open(":memory:", devices=["deferred:0", "deferred:1"]) as db:
        for device in "01":
            weights = rng.standard_normal((2, 2, 40), np.float32)
            db.put(device, weights, device=f"deferred:{device}")
        db.put_graph("inner", graph_of(lambda g, x: g.op("Conv", x, g.key("1"), pads=[20, 19])))
        g = roost.Graph()
        a, b = (g.input(name, "float32", [1, 2, name]) for name in "ab")
        g.output("y", g.call("inner", x=g.op("Conv", a, g.key("0"), pads=[39, 0]))["y"] * b)
        signals = rng.standard_normal((2, 1, 2, 90), np.float32)
        with db.open_stream(g, axis=2) as stream:
            parts = [stream.push({"a": a, "b": b})["y"] for a, b in chunks_of(signals, 3, [7])]
            with pytest.raises(roost.Error, match="lengths 2 and 3"):
                stream.push({"a": signals[0, ..., :2], "b": signals[1, ..., :3]})
            parts.append(stream.flush()["y"])
        whole = db.run(g, {"a": signals[0], "b": signals[1]})["y"]
        np.testing.assert_allclose(np.concatenate(parts, 2), whole, atol=1e-3)


FILTERS = np.ones((2, 2, 3), np.float32)
GATES = np.ones((1, 4, 2), np.float32), np.ones((1, 4, 1), np.float32)
CANNOT_STREAM = {
    "ReduceMean": lambda g, x: x - g.op("ReduceMean", x, [2]),
    "GlobalMaxPool": lambda g, x: x * g.op("GlobalMaxPool", x),
    "Softmax": lambda g, x: g.op("Softmax", x, axis=2),
    "CumSum": lambda g, x: g.op("CumSum", x, np.int64(2)),
    "MatMul": lambda g, x: g.op("Transpose", x, perm=[0, 2, 1]) @ x,
    "Concat": lambda g, x: g.op("Concat", x, x, axis=2),
    "Conv": lambda g, x: g.op("Conv", x, FILTERS, strides=[2], auto_pad="SAME_UPPER"),
    "Pad": lambda g, x: g.op("Pad", x, [0, 0, 1, 0, 0, 1], mode="wrap"),
    "Slice": lambda g, x: g.op("Slice", x, [0], [100_000], [2]),
    "Slice ": lambda g, x: g.op("Slice", x, [-1], [-END], [2], [-1]),
    "Slice  ": lambda g, x: g.op("Slice", x, [0], g.op("Shape", x, start=2) / 2, [2]),
    "Resize": lambda g, x: g.op(
        "Resize", x, None, np.float32([1, 1, 2]), coordinate_transformation_mode="align_corners"
    ),
    "Cast": lambda g, x: x / g.op("Cast", g.op("Shape", x, start=2), to=1),
    "LSTM": lambda g, x: g.op(
        "LSTM", g.op("Transpose", x, perm=[2, 0, 1]), *GATES, hidden_size=1, outputs=1
    )[0],
    "NonZero": lambda g, x: g.op("NonZero", x),
}


@pytest.mark.parametrize("op", CANNOT_STREAM)
@pytest.mark.parametrize("shape", [(1, 2, "t"), ("n", "c", "t"), None])
def test_what_cannot_stream_is_refused_by_name(local, op, shape):
    g, signal = graph_of(CANNOT_STREAM[op], shape), np.ones((1, 2, 8), np.float32)
    local.run(g, {"x": signal})
    opened = []
    with pytest.raises(roost.Error, match=rf"\({op.strip()}\) cannot stream") as refusal:
        opened.append(local.open_stream(g, axis=2)) or opened[0].push({"x": signal})
    assert refusal.value.kind == "unsupported"
    assert not opened or shape != (1, 2, "t")
    assert local.stats()["streams"] == len(opened)


def test_what_cannot_be_opened(db):
    db.put("w", np.ones(3))
    db.put_graph("g", graph_of(lambda g, x: x + 1))
    constant = graph_of(lambda g, x: g.const(np.ones(3)))
    for kind, text, graph, options in [
        ("not_found", "missing", "missing", {}),
        ("conflict", "not a graph", "w", {}),
        ("not_found", "absent", graph_of(lambda g, x: x + g.key("absent")), {}),
        ("unsupported", 'output "y"', constant, {}),
        ("invalid", "axis 1", "g", {"axis": 1}),
        ("invalid", "axis -4", "g", {"axis": -4}),
        ("invalid", "idle", "g", {"idle": 0}),
        ("invalid", "idle", "g", {"idle": float("nan")}),
        ("invalid", "cpu:9", "g", {"device": "cpu:9"}),
    ]:
        with pytest.raises(roost.Error, match=text) as refusal:
            db.open_stream(graph, **{"axis": 2} | options)
        assert refusal.value.kind == kind
    assert db.stats()["streams"] == 0
