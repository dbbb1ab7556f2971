"""A stream lives on one node, and any member leads to it."""

import numpy as np

import roost
from reference import fails

from .launched import until


def smoothing():
    g = roost.Graph()
    x = g.input("x", "float32", [1, 1, "t"])
    g.output("y", g.op("Conv", x, g.key("taps"), pads=[1, 1]) * g.key("gain"))
    return g


def test_a_stream_reads_what_lies_on_other_nodes(shared_cluster, rng):
    db = shared_cluster.connect("n1")
    db.put("taps", np.ones((1, 1, 3), np.float32), device="n2", replicas=1)
    db.put("gain", np.float32(2), device="n3", replicas=1)
    db.put_graph("g", smoothing(), device="n2", replicas=1)
    x = rng.standard_normal((1, 1, 40), np.float32)
    with db.open_stream("g", axis=2) as stream:
        db.put("gain", np.float32(5))
        db.delete("taps")
        parts = [stream.push({"x": chunk})["y"] for chunk in np.split(x, 4, axis=2)]
        with fails("invalid", '"x"'):
            stream.push({"x": x[0]})
        parts.append(stream.flush()["y"])
        assert db.stats()["streams"] == 1
    expected = 2 * np.convolve(x[0, 0], np.ones(3), "same")
    np.testing.assert_allclose(np.concatenate(parts, axis=2)[0, 0], expected, atol=1e-5)
    assert db.stats()["streams"] == 0
    db.delete("g")
    db.delete("gain")
    until(lambda: not any(d["used_bytes"] for d in db.stats()["devices"]), "the visitors have gone")


def test_a_stream_reads_a_split_tensor(shared_cluster, rng):
    db = shared_cluster.connect("n1")
    w, x = rng.standard_normal((2, 12, 12), np.float32)
    db.put("w", w, shards=3)
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["t", 12]) @ g.key("w"))
    with db.open_stream(g, axis=0) as stream:
        np.testing.assert_allclose(stream.push({"x": x})["y"], x @ w, atol=1e-5)


def test_rings_on_two_nodes_are_refused(shared_cluster):
    db = shared_cluster.connect("n1")
    for node in ("n2", "n3"):
        db.create_ring(node, capacity=1, row_shape=[], dtype="float32", device=node).append([1])
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["t"]) * g.key("n2") * g.key("n3"))
    with fails("unsupported", "one node"):
        db.open_stream(g, axis=0)


def test_an_idle_stream_expires(shared_cluster):
    db = shared_cluster.connect("n1")
    db.put("w", np.eye(2, dtype=np.float32), device="n2", replicas=1)
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["t", 2]) @ g.key("w"))
    stream = db.open_stream(g, axis=0, idle=0.05)
    until(lambda: db.stats()["streams"] == 0, "it has expired")
    with fails("not_found", "its state is lost"):
        stream.push({"x": np.ones((1, 2), np.float32)})


def test_a_stream_is_lost_with_its_node(cluster):
    db = cluster.connect("n1")
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["t"]) * g.key("gain"))
    ring = db.create_ring("gain", capacity=1, row_shape=[], dtype="float32", device="n2")
    ring.append([2])
    x = np.ones(3, np.float32)
    stream = db.open_stream(g, axis=0)
    assert stream.push({"x": x})["y"].tolist() == [2, 2, 2]
    ring.append([3])
    assert stream.push({"x": x})["y"].tolist() == [3, 3, 3]
    cluster.kill("n2")
    with fails("not_found", "its state is lost"):
        stream.push({"x": x})
    stream.close()
    with db.open_stream(g, axis=0) as again:
        assert again.push({"x": x})["y"].tolist() == [3, 3, 3]
