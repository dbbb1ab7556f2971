"""Graphs over tables and over several devices, and graphs that fail."""

import numpy as np
import pytest

import roost

LOWEST = np.iinfo(np.int64).min


def fails(kind, naming, call):
    with pytest.raises(roost.Error, match=naming) as raised:
        call()
    assert raised.value.kind == kind


@pytest.fixture(params=[["cpu:0", "cpu:1"], ["deferred:0", "deferred:1"]], ids=["cpu", "deferred"])
def pair(request):
    with roost.open(":memory:", devices=request.param) as db:
        yield db, request.param


def searching(k):
    g = roost.Graph()
    ids, distances = g.search("t", g.input("q", "float32", ["n", 16]) * 2, k=k)
    g.output("ids", ids)
    g.output("distances", distances)
    g.output("nearest", distances[:, 0] + 1)
    return g


@pytest.mark.parametrize(
    ("metric", "worst"), [("l2", np.inf), ("cosine", np.inf), ("dot", -np.inf)]
)
@pytest.mark.parametrize("shards", [1, 3])
def test_a_search_in_a_graph_gives_the_bits_of_one_outside(db, rng, metric, worst, shards):
    table = db.create_table("t", 16, metric, shards=shards)
    queries = rng.standard_normal((5, 16), np.float32)
    for rows in (0, 3, 500):
        table.upsert(np.arange(rows), rng.standard_normal((rows, 16)))
        out, hits = db.run(searching(4), {"q": queries}), table.search(queries * 2, k=4)
        missing = max(0, 4 - rows)
        assert out["ids"].tolist() == [[*ids, *[LOWEST] * missing] for ids in hits.ids]
        assert out["distances"].tolist() == [[*d, *[worst] * missing] for d in hits.distances]
        np.testing.assert_array_equal(out["nearest"], out["distances"][:, 0] + 1)
    assert db.run(searching(4), {"q": queries[:0]})["ids"].shape == (0, 4)
    # Runs whose stages lie on several nodes share no batches.
    is_in_stages = shards > 1 and bool(db.nodes()["nodes"])
    assert db.explain(searching(4), {"q": queries}).batchable != is_in_stages


def test_the_same_hits_can_be_persisted_twice(db):
    db.create_table("t", dim=2).upsert([7], [[1, 0]])
    g = roost.Graph()
    q = g.input("q")
    for name in "abc":
        g.output(name, g.search("t", q, k=1)[0])
    assert db.run(g, {"q": np.ones((1, 2), "f")}, persist={"a": "a", "b": "b"})["c"] == [[7]]
    assert db.get("a").tolist() == db.get("b").tolist() == [[7]]


def test_a_bad_query_is_named(db):
    db.create_table("t", 16, "cosine").upsert([1], np.ones((1, 16)))
    for value, naming in (np.nan, "NaN"), (3e38, "infinity"), (0, "zero"):
        queries = np.full((2, 16), value, np.float32)
        fails("invalid", f"Search.*{naming}", lambda q=queries: db.run(searching(1), {"q": q}))


@pytest.mark.parametrize("shards", [1, 2])
def test_the_arrays_of_a_table_are_its_live_rows(db, rng, shards):
    table = db.create_table("t", 5, columns={"seen": "int32"}, shards=shards)
    g = roost.Graph()
    g.output("id", g.key("t")["id"])
    g.output("sum", g.key("t")["vector"].sum(axis=1) + g.key("t")["seen"].astype("float32"))
    live = {}
    for _ in range(6):
        out = db.run(g)
        assert dict(zip(out["id"].tolist(), out["sum"].tolist(), strict=True)) == live
        ids = rng.choice(600, 200, replace=False)
        vectors = rng.integers(100, size=(200, 5))
        table.upsert(ids, vectors, seen=ids * 3)
        live |= dict(zip(ids.tolist(), (vectors.sum(1) + ids * 3).tolist(), strict=True))
        gone = rng.choice(600, 100).tolist()
        table.delete(gone)
        live = {row: total for row, total in live.items() if row not in gone}


def test_stages_run_where_their_weights_are(pair, rng):
    db, (first, second) = pair
    w, v, x = (rng.standard_normal(shape, np.float32) for shape in [(64, 96), (96, 32), (8, 64)])
    db.put("w", w, device=first)
    db.put("v", v, device=second)
    g = roost.Graph()
    g.output("y", g.op("Relu", g.input("x") @ g.key("w")) @ g.key("v"))
    steps = [(step.kind, step.device) for step in db.explain(g, {"x": x}).steps]
    assert steps == [("matmul", first), ("transfer", second), ("matmul", second)]
    before = db.stats()["devices"]
    np.testing.assert_allclose(db.run(g, {"x": x})["y"], np.maximum(x @ w, 0) @ v, atol=1e-3)
    names = "bytes_in", "bytes_sent", "bytes_received", "bytes_out"
    devices = zip(before, db.stats()["devices"], strict=True)
    moved = [[after[name] - earlier[name] for name in names] for earlier, after in devices]
    assert moved == [[x.nbytes, 8 * 96 * 4, 0, 0], [0, 0, 8 * 96 * 4, 8 * 32 * 4]]


def test_a_failure_on_one_device_frees_the_other(pair):
    db, (first, second) = pair
    db.put("a", np.arange(1000), device=first)
    db.put("b", np.ones((1000, 50), np.float32), device=second)
    g = roost.Graph()
    g.output("y", g.key("b")[g.key("a") + 1].named("lookup"))
    used = [device["used_bytes"] for device in db.stats()["devices"]]
    fails("invalid", "lookup.*index 1000", lambda: db.run(g))
    assert [device["used_bytes"] for device in db.stats()["devices"]] == used


@pytest.mark.parametrize(
    ("formula", "kind", "naming"),
    [
        (lambda g, x: x + x.astype("float32"), "invalid", "int64 and float32"),
        (lambda g, x: x * 0.5, "invalid", "0.5"),
        (lambda g, x: x + np.arange(2), "invalid", r"\[3\] and \[2\]"),
        (lambda g, x: x.reshape(2, 2), "invalid", r"\[3\].*\[2, 2\]"),
        (lambda g, x: x[x + 1], "invalid", "index 3"),
        (lambda g, x: x[x - 4], "invalid", "index -4"),
        (lambda g, x: x / x, "invalid", "divided by zero"),
        (lambda g, x: x / 0, "invalid", "divided by zero"),
        (lambda g, x: g.op("Mod", 5, x), "invalid", "divided by zero"),
        (lambda g, x: g.op("Abs", x, fast=1), "unsupported", "fast"),
        (lambda g, x: g.op("Abs", x, x), "invalid", "2 inputs"),
        (lambda g, x: g.op("Frobnicate", x), "unsupported", "Frobnicate"),
        (lambda g, x: g.key("absent"), "not_found", "absent"),
        (lambda g, x: g.op("Expand", x, [2**40, 2**20, 3]), "invalid", "overflows"),
    ],
)
def test_an_error_names_its_node_and_harms_no_later_run(db, formula, kind, naming):
    g = roost.Graph()
    x = g.input("x", "int64", [3])
    g.output("y", formula(g, x).named("culprit") + 1)
    fails(kind, f"culprit.*{naming}", lambda: db.run(g, {"x": [0, 1, 2]}))
    g = roost.Graph()
    g.output("y", 6 / g.input("x"))
    assert db.run(g, {"x": [1, 2, 3]})["y"].tolist() == [6, 3, 2]


def test_inputs_must_suit_their_declarations(db):
    g = roost.Graph()
    g.output("y", g.input("a", "float32", ["n", 2]) + g.input("b", "float32", ["n", 1]))
    a, b = np.ones((3, 2), np.float32), np.ones((3, 1), np.float32)
    for inputs, naming in [
        ({"a": a}, 'needs input "b"'),
        ({"a": a, "c": b}, 'no input "c"'),
        ({"a": a.astype(np.float64), "b": b}, '"a" must be float32, not float64'),
        ({"a": a.T, "b": b}, r'"a" must have shape \["n", 2\], not \[2, 3\]'),
        ({"a": a, "b": b[:1]}, '"n" is 3 elsewhere'),
    ]:
        fails("invalid", naming, lambda inputs=inputs: db.run(g, inputs))


def calling(name):
    g = roost.Graph()
    g.output("y", g.call(name, x=g.input("x"))["y"])
    return g


def test_a_recursive_call_is_refused(db):
    db.put_graph("a", calling("b"))
    db.put_graph("b", calling("a"))
    fails("invalid", 'Call.*"a" calls "b" calls "a"', lambda: db.run("a", {"x": 1}))


def test_calls_that_double_at_each_level_are_refused(local):
    g = roost.Graph()
    g.output("y", g.input("x") + 1)
    local.put_graph("0", g)
    for level in range(1, 41):
        g = roost.Graph()
        inner = str(level - 1)
        g.output("y", g.call(inner, x=g.call(inner, x=g.input("x"))["y"])["y"])
        local.put_graph(str(level), g)
    assert local.run("8", {"x": 0})["y"] == 256
    fails("invalid", "larger than", lambda: local.run("40", {"x": 0}))


@pytest.mark.parametrize("shape", [(2, 0), (0,), ()])
def test_odd_shapes_pass_through(db, shape):
    g = roost.Graph()
    g.output("same", g.input("x"))
    g.output("more", g.key("stored") + 1)
    x = np.zeros(shape, np.int16)
    db.put("stored", x)
    out = db.run(g, {"x": x})
    np.testing.assert_array_equal(out["same"], x, strict=True)
    np.testing.assert_array_equal(out["more"], x + np.int16(1), strict=True)


def test_a_run_that_does_not_fit_gives_its_memory_back(present_devices):
    for device in present_devices:
        with roost.open(":memory:", devices=[device], device_memory=64 << 20) as db:
            g = roost.Graph()
            x = g.input("x")
            g.output("y", ((x @ x.T) @ x).sum())
            fails("exhausted", device, lambda db=db, g=g: db.run(g, {"x": np.ones((9000, 4), "f")}))
            assert db.stats()["devices"][0]["used_bytes"] == 0
            assert db.run(g, {"x": np.ones((10, 4), "f")})["y"] == 1600


def test_a_small_request_cannot_ask_for_endless_work_or_memory():
    def sorts(g, x):
        numbers = g.op("Range", np.int64(0), np.int64(1 << 17), np.int64(1))
        parts = [g.op("TopK", numbers + i, 1 << 17)[1] for i in range(300)]
        return x + (sum(parts) * sum(parts[::-1])).sum().astype("float32")

    formulas = {
        "an hour": lambda g, x: g.op("Expand", x, [1 << 25, 1 << 25, 2]).exp().sum(),
        "hits of shape": lambda g, x: g.search("t", g.op("Expand", x, [500, 2]), k=99999)[0].max(),
        "constants": sorts,
    }
    with roost.open(":memory:", devices=["cpu:0"], device_memory=64 << 20) as db:
        db.create_table("t", dim=2).upsert([7], [[1, 0]])
        for naming, formula in formulas.items():
            g = roost.Graph()
            g.output("y", formula(g, g.input("x")))
            fails("exhausted", naming, lambda g=g: db.run(g, {"x": np.ones(2, "f")}))


def test_a_signature_is_inferred(db):
    g = roost.Graph()
    x = g.input("x", "float32", ["n", "t", 8])
    g.output("y", (x @ np.ones((8, 3), "f")).max(axis=1) > 0)
    db.put_graph("g", g)
    output = db.info("g").outputs["y"]
    assert (output["dtype"], list(output["shape"])) == ("bool", ["n", 3])


def test_a_signature_claims_no_size_that_short_inputs_lack(local):
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["n", "t"])[:, :50])
    local.put_graph("g", g)
    assert list(local.info("g").outputs["y"]["shape"]) == ["n", None]


def test_a_graph_is_not_refused_for_sizes_that_it_was_never_given(local):
    g = roost.Graph()
    g.output("y", g.op("Unique", g.input("x", "float32", ["n", "h", "w"]), axis=0))
    local.put_graph("g", g)
    assert local.run("g", {"x": np.ones((3, 2, 2), "f")})["y"].shape == (1, 2, 2)
