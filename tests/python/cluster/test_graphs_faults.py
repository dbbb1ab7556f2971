"""Runs across the death of a node."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost

from .graphs import counts, layer
from .launched import until

WIDTH = 4096


def put_relay(db, rng, replicas):
    """A graph whose intermediate, of 16 kB a row, goes from n2 to n3."""
    a, b = rng.standard_normal((2, 4, WIDTH), np.float32)
    db.put("a", a, device="n2", replicas=replicas)
    db.put("b", b, device="n3", replicas=1)
    g = roost.Graph()
    g.output("y", g.op("Relu", g.input("x") @ g.key("a")) @ g.key("b").T)
    return g, lambda x: np.maximum(x @ a, 0) @ b.T


def test_runs_go_on_while_other_copies_are_left(cluster, rng):
    db = cluster.connect("n1")
    g, expected = put_relay(db, rng, 2)
    w, x = rng.standard_normal((2, 4, 4), np.float32)
    db.put_graph("whole", layer(w), device="n2")
    cluster.kill("n2")
    np.testing.assert_allclose(db.run("whole", {"x": x})["y"], x @ w, atol=1e-5)
    np.testing.assert_allclose(db.run(g, {"x": x})["y"], expected(x), atol=1e-2)


@pytest.mark.parametrize("victim", ["n2", "n3"])
def test_a_node_dies_in_the_middle_of_a_transfer(cluster, rng, victim):
    db = cluster.connect("n1")
    g, expected = put_relay(db, rng, 1)
    x = rng.standard_normal((4096, 4), np.float32)
    np.testing.assert_allclose(db.run(g, {"x": x})["y"], expected(x), atol=1e-2)
    survivor, name = ("n3", "b") if victim == "n2" else ("n2", "a")

    def run_until_it_fails():
        while True:
            db.run(g, {"x": x}, timeout=20)

    with ThreadPoolExecutor(1) as pool:
        before = counts(db, "batches")["n2"]
        running = pool.submit(run_until_it_fails)
        try:
            # Nearly all of a run's time goes to the transfer that follows its first stage.
            until(lambda: counts(db, "batches")["n2"] > before, "an intermediate is on its way")
        finally:
            cluster.kill(victim)
        killed = time.monotonic()
        assert running.exception().kind in ("unavailable", "timeout")
        assert time.monotonic() - killed < 21
    own = roost.Graph()
    own.output("y", own.key(name) * 2)
    np.testing.assert_array_equal(cluster.connect(survivor).run(own)["y"], 2 * db.get(name))
    db.delete(name)
    until(lambda: not any(d["used_bytes"] for d in db.stats()["devices"]), "nothing is left")


def test_an_intermediate_crosses_nccl_and_the_survivor_goes_on(main_device, launch, rng):
    if not main_device.startswith("cuda"):
        pytest.skip("no GPU")
    with launch(3, "--device-memory", "1GiB", devices=main_device) as cluster:
        db = cluster.connect("n1")
        g, expected = put_relay(db, rng, 1)
        x = rng.standard_normal((256, 4), np.float32)

        def has_crossed():
            np.testing.assert_allclose(db.run(g, {"x": x})["y"], expected(x), atol=1e-2)
            return counts(db, "nccl_bytes_received")["n3"] >= 256 * WIDTH * 4

        until(has_crossed, "NCCL has carried the intermediate")
        assert counts(db, "nccl_bytes_sent")["n2"] >= 256 * WIDTH * 4
        a = db.get("a")
        cluster.kill("n2")
        with pytest.raises(roost.Error) as raised:
            db.run(g, {"x": x}, timeout=20)
        assert raised.value.kind == "unavailable"
        db.put("a", a, device="n1", replicas=1)
        np.testing.assert_allclose(db.run(g, {"x": x})["y"], expected(x), atol=1e-2)
