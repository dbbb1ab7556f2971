"""Random graphs give ONNX Runtime's answers, with the passes and without, whole and cut in two."""

import os

import numpy as np
import onnxruntime
import pytest

import roost
from random_graphs import Model

SEEDS = range(int(os.environ.get("ROOST_TEST_GRAPHS", "150")))


@pytest.fixture(scope="module")
def cases():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    found = []
    for seed in SEEDS:
        model = Model(seed)
        data = model.proto().SerializeToString()
        answers = onnxruntime.InferenceSession(data, options).run(None, model.inputs)
        names = [value.name for value in model.outputs]
        found.append((seed, data, model.inputs, dict(zip(names, answers, strict=True))))
    return found


def check(seed, got, expected):
    assert list(got) == list(expected)
    for name, answer in expected.items():
        np.testing.assert_allclose(
            got[name], answer, rtol=2e-4, atol=5e-5, strict=True, err_msg=f"seed {seed}, {name}"
        )


@pytest.mark.parametrize("optimize", [True, False])
def test_random_graphs_agree_with_onnx_runtime(present_devices, cases, optimize):
    for device in present_devices:
        with roost.open(":memory:", devices=[device]) as db:
            for seed, data, inputs, expected in cases:
                db.put_graph("g", data)
                check(seed, db.run("g", inputs, optimize=optimize), expected)


@pytest.mark.parametrize("devices", [["cpu:0", "cpu:1"], ["deferred:0", "deferred:1", "cpu:0"]])
def test_random_graphs_with_their_inputs_on_several_devices(cases, devices, rng):
    with roost.open(":memory:", devices=devices) as db:
        for seed, data, inputs, expected in cases:
            db.put_graph("g", data, device=rng.choice(devices))
            for name, array in inputs.items():
                db.put(name, array, device=rng.choice(devices))
            check(seed, db.run("g", {name: roost.Key(name) for name in inputs}), expected)
        for name in db.list():
            db.delete(name)
        assert [device["used_bytes"] for device in db.stats()["devices"]] == [0] * len(devices)


def test_whatever_is_proven_batchable_is(local, rng):
    """The first axis of every input is made a symbol, which most of these graphs do not survive."""
    proven = 0
    for seed in range(4 * len(SEEDS)):
        model = Model(seed)
        proto = model.proto()
        for port in proto.graph.input:
            port.type.tensor_type.shape.dim[0].dim_param = "rows"
        for port in proto.graph.output:
            port.type.tensor_type.ClearField("shape")
        inputs = {
            name: rng.standard_normal((5, *array.shape[1:]), np.float32)
            for name, array in model.inputs.items()
        }
        try:
            local.put_graph("g", proto)
            batchable = local.explain("g", inputs).batchable
        except roost.Error as error:
            if error.kind == "invalid":
                continue
            raise
        if batchable:
            proven += 1
            rows = [local.run("g", {k: x[i : i + 1] for k, x in inputs.items()}) for i in range(5)]
            singly = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            check(seed, local.run("g", inputs), singly)
    assert proven >= len(SEEDS) // 20
