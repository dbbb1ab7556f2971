"""Graphs compute on a tensor that is split by rows where it lies, and give what the whole would."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost

MB = 1 << 20


@pytest.fixture
def db():
    devices = ["cpu:0", "cpu:1", "cpu:2", "deferred:0"]
    with roost.open(":memory:", devices=devices, device_memory=16 * MB) as client:
        yield client


def graph_of(formula, name, inputs):
    g = roost.Graph()
    given = [g.input(key, sparse=isinstance(x, roost.Sparse)) for key, x in inputs.items()]
    g.output("y", formula(g, g.key(name), *given))
    return g


def run(db, formula, name="w", optimize=True, **inputs):
    return db.run(graph_of(formula, name, inputs), inputs, optimize=optimize)["y"]


def failure_of(db, formula, name, **inputs):
    with pytest.raises(roost.Error) as caught:
        run(db, formula, name, **inputs)
    return caught.value.kind, str(caught.value).rpartition("): ")[2]


def put_both(db, w, shards=4):
    db.put("w", w, shards=shards)
    db.put("whole", w)


def moved_bytes(db):
    return sum(device["bytes_sent"] for device in db.stats()["devices"])


def take(g, w, ids):
    return w[ids]


def bags(rng, rows, width, ids, count=30):
    """The first and the last row are empty."""
    indices = np.stack([rng.integers(1, rows - 1, count), rng.integers(0, width, count)], axis=1)
    return roost.Sparse(indices, ids, (rows, width))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64", "bool"])
def test_gathers_give_the_same_bits(db, rng, dtype, optimize):
    w = rng.integers(0, 2 if dtype == "bool" else 256, (23, 2, 64), np.uint8).view(dtype)
    if w.dtype.kind == "f":
        w[:, 0, :3] = [np.nan, np.inf, -0.0]
    db.put("w", w, shards=5)
    for shape in [(), (0,), (7,), (3, 4), (1500,), (30, 50)]:
        ids = rng.integers(-23, 23, shape)
        y = run(db, take, optimize=optimize, ids=ids)
        assert (y.dtype, y.shape, y.tobytes()) == (w.dtype, w[ids].shape, w[ids].tobytes())


def test_gathers_of_other_forms(db, rng):
    w = rng.standard_normal((10, 3, 200), np.float32)
    db.put("w", w, shards=3)
    for count in (4, 400):
        for dtype in ("uint8", "int32"):
            ids = rng.integers(0, 3, (2, count // 2)).astype(dtype)
            for formula in [
                lambda w, ids: w[ids],
                lambda w, ids: w[:, ids],
                lambda w, ids: w[..., ids],
                lambda w, ids: w.T[ids],
                lambda w, ids: w.T[..., ids * 4],
                lambda w, ids: w.astype("float16")[ids * 4],
                lambda w, ids: w[-1] + w[np.arange(400) % 10],
            ]:
                y = run(db, lambda g, w, ids, formula=formula: formula(w, ids), ids=ids)
                np.testing.assert_array_equal(y, formula(w, ids), strict=True)


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("bad", [10, -11, 2**63 - 1, -(2**63)])
def test_an_index_outside_is_named(db, bad, count):
    put_both(db, np.ones((10, 64), np.float32))
    ids = np.int64([*[0] * count, bad])
    expected = ("invalid", f"index {bad} is outside an axis of 10")
    assert failure_of(db, take, "w", ids=ids) == failure_of(db, take, "whole", ids=ids) == expected


@pytest.mark.parametrize("rows", [slice(0, 24_000), slice(0, 10), slice(11_000, 19_000)])
def test_a_large_gather_moves_little_more_than_its_result(db, rng, rows):
    w = rng.standard_normal((24_000, 256), np.float32)
    db.put("w", w, shards=4, place="device")
    for repeat in range(4):
        ids = rng.integers(rows.start, rows.stop, 1000)
        moved, compiled = moved_bytes(db), db.stats()["compilations"]
        np.testing.assert_array_equal(run(db, take, ids=ids), w[ids])
        assert moved_bytes(db) - moved < 1.3 * w[ids].nbytes
        assert repeat == 0 or db.stats()["compilations"] == compiled


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "sqrtn"])
def test_embedding_bags(db, rng, mode, weighted):
    w = rng.standard_normal((14, 2, 3), np.float32)
    w[[0, 4, 8, 11]] = np.float32([np.nan, np.inf, -np.inf, np.nan])[:, None, None]
    put_both(db, w)
    sound = [1, 2, 3, 5, 6, 7, 9, 10, 12, 13]
    for prune, default_id in itertools.product([0, 1], [-1, 9]):
        ids = bags(rng, 9, 5, rng.choice([*sound, *[-1, -7] * prune], 30))
        inputs = {"ids": ids}
        if weighted:
            scales = rng.uniform(-prune, 2, 30).astype(np.float32) + 0.1
            inputs["weights"] = roost.Sparse(ids.indices, scales, (9, 5))

        def bag(g, *operands, prune=prune, default_id=default_id):
            return g.op("EmbeddingBag", *operands, mode=mode, prune=prune, default_id=default_id)

        y = run(db, bag, **inputs)
        assert np.isfinite(y).all()
        np.testing.assert_allclose(y, run(db, bag, "whole", **inputs), 1e-5, 1e-5, strict=True)


def test_products(db, rng):
    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    cases = [
        ((9, 5), [(9,), (4, 9), (2, 4, 9)], [(5,), (5, 4), (2, 5, 4)]),
        ((9,), [(9,), (4, 9), (2, 4, 9)], [(9,), (9, 4), (2, 9, 4)]),
        ((9, 5, 3), [(5,), (4, 5), (9, 4, 5), (2, 1, 4, 5)], [(3,), (3, 4), (2, 9, 3, 4)]),
    ]
    for shape, lefts, rights in cases:
        w = normal(*shape)
        db.put("w", w, shards=4)
        for formula, shapes in [
            (lambda g, w, x: x @ w, lefts),
            (lambda g, w, x: w @ x, rights),
            (lambda g, w, x: w.T @ x, [(9,), (9, 2), (3, 9, 2)]),
            (lambda g, w, x: x @ w.T, [(w.shape[1 % w.ndim],), (3, 2, w.shape[1 % w.ndim])]),
        ]:
            for x in itertools.starmap(normal, shapes):
                y = run(db, formula, x=x)
                np.testing.assert_allclose(y, formula(None, w, x), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_gemm(db, rng, dtype):
    w, x, c = (rng.integers(-4, 5, shape).astype(dtype) for shape in [(6, 6), (6, 6), (6,)])
    db.put("w", w, shards=4)
    for side, flip_a, flip_b in itertools.product([0, 1, 2], [0, 1], [0, 1]):

        def factors(w, x, side=side):
            return [(w, x), (x, w), (w, w)][side]

        def gemm(g, w, x, a=flip_a, b=flip_b):
            return g.op("Gemm", *factors(w, x), c, transA=a, transB=b, alpha=2.0, beta=3.0)

        a, b = factors(w, x)
        expected = 2 * (a.T if flip_a else a) @ (b.T if flip_b else b) + 3 * c
        np.testing.assert_array_equal(run(db, gemm, x=x), expected, strict=True)


def test_sparse_products(db, rng):
    w = rng.standard_normal((12, 12), np.float32)
    db.put("w", w, shards=4)
    x = bags(rng, 7, 12, rng.standard_normal(30, np.float32))
    for formula in [lambda g, w, x: x @ w, lambda g, w, x: (2 * x) @ w.T]:
        expected = formula(None, w, x.to_dense())
        np.testing.assert_allclose(run(db, formula, x=x), expected, 1e-5, 1e-5, strict=True)
    w[::3] = np.nan
    db.put("w", w, shards=4)
    x = roost.Sparse([[0, 4], [1, 11]], np.float32([1, 2]), (2, 12))
    np.testing.assert_array_equal(run(db, lambda g, w, x: x @ w, x=x), [w[4], 2 * w[11]])


def test_failures_are_those_of_the_whole(db, rng):
    put_both(db, np.ones((8, 3), np.float32))

    def ones(*shape):
        return np.ones(shape, np.float32)

    def bag(**attributes):
        return lambda g, w, x: g.op("EmbeddingBag", w, x, **attributes)

    for formula, x in [
        (lambda g, w, x: x @ w, ones(2, 9)),
        (lambda g, w, x: w.T @ x, ones(7, 2)),
        (lambda g, w, x: w @ x, np.ones(3)),
        (lambda g, w, x: x @ w, roost.Sparse([[0, 0]], ones(1), (1, 9))),
        (lambda g, w, x: w @ x, roost.Sparse([[0, 0]], ones(1), (3, 3))),
        (lambda g, w, x: g.op("Gemm", w, x), ones(3)),
        (lambda g, w, x: g.op("MatMul", w, x, first=1), ones(3)),
        (lambda g, w, x: g.op("Gather", w, x, axis=2), np.int64([0])),
        (lambda g, w, x: g.op("Transpose", w, perm=[0, 0]), ones(1)),
        (take, ones(1)),
        (take, np.uint64([2**64 - 1])),
        (bag(), roost.Sparse([[0, 0]], [8], (1, 1))),
        (bag(), roost.Sparse([[0, 0]], [-5], (1, 1))),
        (bag(prune=1), roost.Sparse([[0, 0]], [9], (1, 1))),
        (bag(default_id=8), roost.Sparse([[0, 0]], [1], (1, 1))),
        (bag(mode="max"), roost.Sparse([[0, 0]], [1], (1, 1))),
    ]:
        assert failure_of(db, formula, "w", x=x) == failure_of(db, formula, "whole", x=x)


@pytest.mark.parametrize("shards", [2, 4])
def test_only_indices_and_results_move(db, rng, shards):
    """Two shards leave their devices no room for a packed copy."""
    w = rng.standard_normal((20_000, 256), np.float32)
    db.put("w", w, shards=shards, place="device")
    q, x = rng.standard_normal((2, 256), np.float32), rng.standard_normal((2, 20_000), np.float32)
    ids = roost.Sparse([[0, 0], [0, 1], [1, 0]], [3, 19_999, 7], (2, 2))
    for formula, given, expected in [
        (lambda g, w, x: x @ w.T, q, q @ w.T),
        (lambda g, w, x: w @ x.T, q, w @ q.T),
        (lambda g, w, x: x @ w, x, x @ w),
        (lambda g, w, x: w.T @ x.T, x, w.T @ x.T),
        (lambda g, w, x: g.embedding_bag(w, x, mode="mean"), ids, [(w[3] + w[-1]) / 2, w[7]]),
        (lambda g, w, x: g.op("Shape", w, start=-2, end=1) + g.op("Size", w), q, [20_000 + w.size]),
    ]:
        moved = moved_bytes(db)
        np.testing.assert_allclose(run(db, formula, x=given), expected, 1e-3, 1e-3)
        assert moved_bytes(db) - moved < 200_000
    assert failure_of(db, lambda g, w: g.op("Sin", w), "w")[0] == "exhausted"


def test_other_operators_join_the_shards(db, rng):
    w = rng.standard_normal((9, 4), np.float32)
    db.put("w", w, shards=4)
    for formula in [lambda g, w: w, lambda g, w: w[2:7] * 2, lambda g, w: w.T.max(1)]:
        np.testing.assert_array_equal(run(db, formula), formula(None, w))
    db.run(graph_of(lambda g, w: w + 1, "w", {}), {}, persist={"y": "w"})
    np.testing.assert_array_equal(db.get("w"), w + 1)


def test_as_an_argument_and_through_calls(db, rng):
    w = rng.standard_normal((20_000, 256), np.float32)
    db.put("w", w, shards=4, place="device")
    db.put("small", w[:9])
    inner = roost.Graph()
    inner.output("y", inner.input("table", "float32", ["n", 256])[inner.input("ids")])
    db.put_graph("inner", inner)
    outer = roost.Graph()
    outer.output("y", outer.call("inner", table=outer.input("t"), ids=outer.input("ids"))["y"])
    db.put_graph("outer", outer)
    ids = np.int64([-1, 5])

    def call(g, w, ids):
        return g.call("outer", t=w, ids=ids)["y"]

    for name, table in [("w", w), ("small", w[:9]), ("w", w)]:
        for y in [
            db.run("inner", {"table": roost.Key(name), "ids": ids})["y"],
            db.run("outer", {"t": roost.Key(name), "ids": ids})["y"],
            run(db, call, name, ids=ids),
        ]:
            np.testing.assert_array_equal(y, table[ids])
    db.put("w", w[:9, :5], shards=2)
    for graph, port in [("inner", "table"), ("outer", "t")]:
        with pytest.raises(roost.Error, match=r"must have shape .* not \[9, 5\]"):
            db.run(graph, {port: roost.Key("w"), "ids": ids})


def test_requests_still_share_batches(db, rng):
    w = rng.standard_normal((1000, 256), np.float32)
    db.put("w", w, shards=4)
    sparse = bags(rng, 4, 1000, rng.standard_normal(30, np.float32))
    ids = bags(rng, 4, 9, rng.integers(0, 1000, 30))
    for formula, x in [
        (take, rng.integers(0, 1000, (2, 3))),
        (take, rng.integers(0, 1000, (2, 300))),
        (lambda g, w, x: x @ w, np.ones((2, 1000), np.float32)),
        (lambda g, w, x: x @ w.T, np.ones((2, 256), np.float32)),
        (lambda g, w, x: x @ w, sparse),
        (lambda g, w, x: g.op("EmbeddingBag", w, x, x, mode="sqrtn", prune=1, default_id=3), ids),
    ]:
        plan = db.explain(graph_of(formula, "w", {"x": x}), {"x": x})
        assert plan.batchable, plan
        assert len({step.device for step in plan.steps} - {"host"}) == 4
        assert 0 < sum(step.bytes for step in plan.steps if step.kind == "transfer") < w.nbytes

    g = roost.Graph()
    g.output("y", g.key("w")[g.input("ids", "int64", ["n", 100])])
    db.put_graph("lookup", g, max_batch=8, max_delay=30)
    requests = rng.integers(0, 1000, (8, 1, 100))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda ids: db.run("lookup", {"ids": ids})["y"], requests))
    np.testing.assert_array_equal(results, w[requests])
    assert db.stats()["graphs"]["lookup"]["batches"] == 1


def test_many_sizes_of_a_large_gather_share_plans(db, rng):
    w = rng.standard_normal((1000, 256), np.float32)
    db.put("w", w, shards=4)
    for count in range(300, 330):
        ids = rng.integers(0, 1000, count)
        np.testing.assert_array_equal(run(db, take, ids=ids), w[ids])
    assert db.stats()["compilations"] < 30


def test_a_stream_reads_it(db, rng):
    w = rng.standard_normal((50, 64), np.float32)
    db.put("w", w, shards=3)
    ids = rng.integers(0, 50, 2000)
    with db.open_stream(graph_of(take, "w", {"ids": ids}), 0) as stream:
        for chunk in (ids[:5], ids[5:]):
            np.testing.assert_array_equal(stream.push({"ids": chunk})["y"], w[chunk])


def test_the_operators_of_shards_check_what_they_are_given(db):
    x, ids = np.ones((4, 4), np.float32), np.int64([1, 2])
    for op, operands, attributes in [
        ("ShardRoute", [ids], {"rows": [2, 0]}),
        ("ShardRoute", [ids], {"rows": [2**62, 2**62]}),
        ("ShardRoute", [ids], {"rows": [1] * 257}),
        ("ShardPick", [ids], {}),
        ("ShardPick", [ids * 9, x, x], {}),
        ("ShardPick", [np.uint8([0, 1, 0]), x, x], {}),
        ("ShardProduct", [x, x], {"axis": 0, "first": 1, "total": 4}),
        ("ShardProduct", [x, x], {"axis": 2, "first": 0, "total": 4}),
        ("ShardJoin", [None, x, x], {"axis": 7, "rank": 2}),
        ("ShardJoin", [None, x, ids], {"to": 1}),
    ]:
        g = roost.Graph()
        g.output("y", g.op(op, *operands, **attributes))
        with pytest.raises(roost.Error) as caught:
            db.run(g, {})
        assert caught.value.kind == "invalid"
