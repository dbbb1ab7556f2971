"""Graphs of many sparse features: their answers, their kernels and their batches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import roost

MODES = ["sum", "mean", "sqrtn"]
TABLE = np.random.default_rng(0).standard_normal((50, 12), np.float32)


def lists(rng, leading, width=9):
    """Ids and weights: unsorted, with repeated indices and ids, and with empty rows."""
    count = rng.integers(2 * np.prod(leading) + 1)
    indices = np.stack([rng.integers(extent, size=count) for extent in (*leading, width)], axis=1)
    values = rng.integers(len(TABLE), size=count), rng.uniform(0.1, 2, count).astype("f4")
    return [roost.Sparse(indices, each, (*leading, width)) for each in values]


def pooled(ids, weights, mode):
    leading = ids.dense_shape[:-1]
    rows, count = np.ravel_multi_index(ids.indices.T[:-1], leading), int(np.prod(leading))
    each = np.ones(len(rows)) if weights is None else weights.values.astype(float)
    sums = scipy.sparse.coo_array((each, (rows, ids.values)), (count, len(TABLE))) @ TABLE
    totals = {
        "sum": np.ones(count),
        "mean": np.bincount(rows, each, count),
        "sqrtn": np.sqrt(np.bincount(rows, each**2, count)),
    }[mode]
    return (sums / np.where(totals == 0, 1, totals)[:, None]).reshape(*leading, -1)


def ranker(features, stacked=False):
    """Every other feature is weighted, and the modes take turns."""
    g, parts = roost.Graph(), []
    for i in range(features):
        ids = g.input(f"ids{i}", "int64", sparse=True)
        weights = g.input(f"weights{i}", "float32", sparse=True) if i % 2 else None
        parts.append(g.embedding_bag(TABLE, ids, weights, MODES[i % 3]))
    g.output(
        "y",
        g.op("Concat", *(p[:, None] if stacked else p for p in parts), axis=1 if stacked else -1),
    )
    return g


def request(rng, features, leading, stacked=False):
    inputs, parts = {}, []
    for i in range(features):
        ids, weights = lists(rng, leading, width=rng.integers(1, 9))
        inputs |= {f"ids{i}": ids} | ({f"weights{i}": weights} if i % 2 else {})
        parts.append(pooled(ids, weights if i % 2 else None, MODES[i % 3]))
    return inputs, np.stack(parts, 1) if stacked else np.concatenate(parts, -1)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("leading", [(1,), (7,), (3, 4)])
def test_bags_agree_with_scipy_and_are_batchable(embedded, rng, leading, stacked):
    inputs, expected = request(rng, 6, leading, stacked)
    graph = ranker(6, stacked)
    np.testing.assert_allclose(embedded.run(graph, inputs)["y"], expected, 1e-5, 1e-5)
    assert embedded.explain(graph, inputs).batchable


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("features", [26, 100])
def test_many_features_are_one_kernel_that_writes_their_join(embedded, rng, features, stacked):
    inputs, expected = request(rng, features, (5,), stacked)
    embedded.put_graph("g", ranker(features, stacked))
    np.testing.assert_allclose(embedded.run("g", inputs)["y"], expected, 1e-5, 1e-5)
    plan = embedded.explain("g", inputs)
    assert (plan.kernels, plan.scratch_bytes, plan.batchable) == (1, 0, True)


@pytest.mark.parametrize("seed", range(4))
def test_products_and_sums_agree_with_scipy_and_are_batchable(embedded, seed):
    rng = np.random.default_rng(seed)
    x = lists(rng, (40,), len(TABLE))[1].to_scipy()
    g = roost.Graph()
    given = g.input("x", sparse=True)
    g.output("y", g.op("Concat", given @ TABLE, given.sum(-1, True), given.mean(1, True), axis=1))
    expected = np.column_stack([x @ TABLE, x.sum(1), x.mean(1)])
    np.testing.assert_allclose(embedded.run(g, {"x": x})["y"], expected, 1e-5, 1e-5)
    assert embedded.explain(g, {"x": x}).batchable


def test_lists_of_any_width_share_a_batch_and_bad_ones_fail_alone(embedded, rng):
    embedded.put_graph("g", ranker(2), max_batch=16, max_delay=60)
    asked = [request(rng, 2, (2,)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for (_, expected), got in zip(
            asked, pool.map(lambda each: embedded.run("g", each[0])["y"], asked), strict=True
        ):
            np.testing.assert_allclose(got, expected, 1e-5, 1e-5)
        assert embedded.stats()["graphs"]["g"]["batches"] == 1

        embedded.put_graph("g", ranker(2), max_batch=16, max_delay=0.05)
        asked[0][0]["ids0"] = roost.Sparse([[0, 3]], [1], (2, 3))
        one = roost.Sparse([[1, 0]], [1], (2, 1))
        asked[1][0].update(ids1=one, weights1=roost.Sparse([], np.float32([]), (2, 1)))
        runs = [pool.submit(embedded.run, "g", inputs) for inputs, _ in asked]
        assert "outside its shape [2, 3]" in str(runs[0].exception())
        assert "same indices" in str(runs[1].exception())
        for run, (_, expected) in zip(runs[2:], asked[2:], strict=True):
            np.testing.assert_allclose(run.result()["y"], expected, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda g, x: (2 * x).mean(-1), [3]),
        (lambda g, x: g.op("Shape", -x), [1, 4]),
        (lambda g, x: x @ np.ones(4, "f4"), [6]),
    ],
)
def test_a_width_that_matters_is_kept(local, formula, expected):
    g = roost.Graph()
    g.output("y", formula(g, g.input("x", sparse=True)))
    local.put_graph("g", g)
    assert local.run("g", {"x": roost.Sparse([[0, 1]], [6.0], (1, 4))})["y"].tolist() == expected


def test_a_stored_sparse_tensor_is_ordered_once_for_each_version(embedded, rng):
    embedded.put_graph("g", ranker(2))
    for _ in range(2):
        inputs, expected = request(rng, 2, (5000,))
        for name, value in inputs.items():
            embedded.put(name, value)
        keys = {name: roost.Key(name) for name in inputs}
        embedded.run("g", keys)
        before = embedded.stats()["devices"][0]
        np.testing.assert_allclose(embedded.run("g", keys)["y"], expected, 1e-5, 1e-5)
        after = embedded.stats()["devices"][0]
        assert after["bytes_in"] == before["bytes_in"]
        assert after["bytes_out"] - before["bytes_out"] == expected.size * 4
    mixed = embedded.run("g", keys | {"weights1": inputs["weights1"]})["y"]
    np.testing.assert_allclose(mixed, expected, 1e-5, 1e-5)
    for name in inputs:
        embedded.delete(name)
    assert embedded.stats()["devices"][0]["packed_bytes"] < 4096


def test_runs_beside_a_large_table_ask_the_driver_for_nothing(local):
    g = roost.Graph()
    g.output("y", (g.input("x", sparse=True) @ g.key("table")).sum(1))
    local.put("table", np.zeros((600_000, 64), "f4"))
    x = roost.Sparse([[0, 5]], [1.0], (1, 600_000))
    counts = []
    for _ in range(4):
        local.run(g, {"x": x})
        counts.append(local.stats()["devices"][0]["driver_allocations"])
    assert counts[0] == counts[-1]
