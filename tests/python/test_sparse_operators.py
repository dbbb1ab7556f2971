"""The operators that take a sparse input give what they would for the dense one."""

import numpy as np
import pytest
from onnx import helper

import roost
from onnx_models import model_of, port


def scattered(rng, shape, count=40):
    """Unsorted, with repeated indices, and with the first and last rows empty."""
    indices = np.stack([rng.integers(0, extent, count) for extent in shape], axis=1)
    if len(shape) > 1:
        indices[:, 0] = rng.integers(1, shape[0] - 1, count)
    return roost.Sparse(indices, rng.standard_normal(count).astype(np.float32), shape)


def run(db, formula, **inputs):
    g = roost.Graph()
    g.output("y", formula(g, *(g.input(name, sparse=True) for name in inputs)))
    return db.run(g, inputs)["y"]


@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize("shape", [(7,), (6, 7), (4, 3, 7)])
def test_products_sums_and_scalings(embedded, rng, shape, count):
    x = scattered(rng, shape, count)
    w, bias = rng.standard_normal((7, 5), np.float32), rng.standard_normal(5, np.float32)
    dense = x.to_dense()
    for formula, expected in [
        (lambda g, x: x @ w, dense @ w),
        (lambda g, x: x @ w[:, 0], dense @ w[:, 0]),
        (lambda g, x: g.op("Gemm", x, w.T, bias, transB=1, alpha=2.0), 2 * dense @ w + bias),
        (lambda g, x: x.sum(-1), dense.sum(-1)),
        (lambda g, x: x.mean(-1, keepdims=True), dense.mean(-1, keepdims=True)),
        (lambda g, x: (-(3 * g.op("Identity", x)) / 2) @ w, -1.5 * dense @ w),
        (lambda g, x: x.astype("float64").sum(-1), dense.astype(float).sum(-1)),
        (lambda g, x: g.op("Shape", x), np.array(shape)),
    ]:
        np.testing.assert_allclose(run(embedded, formula, x=x), expected, 1e-5, 1e-5, strict=True)


def test_a_model_of_dense_products_takes_an_input_too_large_to_be_dense(embedded, rng):
    rows, width = 100_000, 1_000_000
    w = rng.standard_normal((width, 1), np.float32)
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = model_of([node], [port("x", shape=["n", width])], ["y"], {"w": w})
    embedded.put_graph("ranker", model.SerializeToString(), sparse=["x"])
    x = roost.Sparse([[9, width - 1]], np.float32([2]), (rows, width))
    expected = np.zeros((rows, 1), np.float32)
    expected[9] = 2 * w[-1]
    np.testing.assert_array_equal(embedded.run("ranker", {"x": x})["y"], expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "sqrtn"])
def test_embedding_bags(embedded, rng, mode, weighted):
    table = rng.standard_normal((9, 4), np.float32)
    indices = scattered(rng, (6, 50)).indices
    ids = rng.integers(0, 9, 40)
    weights = rng.random(40, np.float32) if weighted else np.ones(40, np.float32)
    expected = np.zeros((6, 4))
    for row in set(indices[:, 0]):
        own = indices[:, 0] == row
        total = {"sum": 1, "mean": weights[own].sum(), "sqrtn": np.linalg.norm(weights[own])}[mode]
        expected[row] = weights[own] @ table[ids[own]] / total

    inputs = {"ids": roost.Sparse(indices, ids, (6, 50))}
    if weighted:
        inputs["weights"] = roost.Sparse(indices, weights, (6, 50))
    actual = run(embedded, lambda g, *sparse: g.embedding_bag(table, *sparse, mode=mode), **inputs)
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("id_", "indices", "message"),
    [
        (3, [[0, 0], [1, 1]], "3"),
        (0, [[0, 0], [1, 2]], "same indices"),
        (0, [[0, 0], [0, 1]], "same indices"),
    ],
)
def test_a_bag_checks_its_ids_and_weights(embedded, id_, indices, message):
    ids = roost.Sparse([[0, 0], [1, 1]], [0, id_], (2, 3))
    weights = roost.Sparse(indices, np.float32([1, 1]), (2, 3))
    table = np.ones((3, 2), np.float32)
    with pytest.raises(roost.Error, match=message) as caught:
        run(embedded, lambda g, *sparse: g.embedding_bag(table, *sparse), ids=ids, weights=weights)
    assert caught.value.kind == "invalid"


@pytest.mark.parametrize(
    "formula",
    [
        lambda g, x: x.max(-1),
        lambda g, x: x.sum(0),
        lambda g, x: (x + 1).sum(-1),
        lambda g, x: x.astype("int32").sum(-1),
        lambda g, x: g.op("ReduceL2", x, axes=[1]),
    ],
)
def test_what_needs_the_dense_form_is_unsupported(local, rng, formula):
    with pytest.raises(roost.Error, match="sparse") as caught:
        run(local, formula, x=scattered(rng, (6, 7)))
    assert caught.value.kind == "unsupported"
