"""Stored graphs behind a server: many clients, a long run beside a short one, and crashes."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost


def test_a_graph_and_a_device_tensor_give_the_same_output_after_a_kill(serve, tmp_path):
    rng = np.random.default_rng(0)
    weights, bias, x = (rng.standard_normal(shape, "f4") for shape in [(600, 500), 500, (3, 600)])
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["n", 600]) @ g.const(weights) + g.key("bias"))
    with serve(data=str(tmp_path)) as (address, process), roost.connect(address) as db:
        db.put("bias", bias, place="device")
        db.put_graph("g", g)
        before = db.run("g", {"x": x})["y"]
        process.send_signal(signal.SIGKILL)
        process.wait(60)
    np.testing.assert_allclose(before, x.astype("f8") @ weights + bias, atol=1e-3)
    with serve(data=str(tmp_path)) as (address, _), roost.connect(address) as db:
        np.testing.assert_array_equal(db.run("g", {"x": x})["y"], before)
        assert db.info("bias").location == "device"


def test_persisted_outputs_survive_a_kill_together(serve, tmp_path):
    # The large output goes to disk ahead of the commit, and the small one inside it.
    g = roost.Graph()
    g.output("small", g.key("small") + 1)
    g.output("large", g.key("large") + 1)
    acknowledged = 0

    def count(db, busy):
        nonlocal acknowledged
        try:
            for step in range(1_000_000):
                db.run("g", persist={"small": "small", "large": "large"})
                acknowledged += 1
                if step == 5:
                    busy.set()
        finally:
            busy.set()

    for life in range(4):
        with serve(data=str(tmp_path)) as (address, process), roost.connect(address) as db:
            if life == 0:
                db.put("small", np.zeros(1, "i8"))
                db.put("large", np.zeros(200_000, "i8"))
                db.put_graph("g", g)
            (found,) = db.get("small")
            assert found in (acknowledged, acknowledged + 1)
            assert (db.get("large") == found).all()
            acknowledged, busy = found, threading.Event()
            with ThreadPoolExecutor(1) as pool:
                counting = pool.submit(count, db, busy)
                assert busy.wait(60)
                time.sleep(0.001 * life)  # Moves the kill through the steps of a commit.
                process.send_signal(signal.SIGKILL)
                assert counting.exception(60).kind == "unavailable"


def test_a_run_times_out_behind_a_long_one_which_itself_stops_at_its_deadline(local):
    g = roost.Graph()
    x = y = g.input("x", "float32", ["n", "n"])
    for _ in range(600):
        y = y @ x
    g.output("y", y)
    large, small = np.eye(2000, dtype="f4"), np.eye(2, dtype="f4")
    local.put_graph("g", g, warm=[{"x": small}])
    local.explain("g", {"x": large})
    bytes_in = local.stats()["devices"][0]["bytes_in"]
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(local.run, "g", {"x": large}, timeout=1)
        while local.stats()["devices"][0]["bytes_in"] == bytes_in and not long.done():
            time.sleep(0.001)
        with pytest.raises(roost.Error) as raised:
            local.run("g", {"x": small}, timeout=0.1)
        assert raised.value.kind == "timeout"
        assert long.exception(60).kind == "timeout"
    np.testing.assert_array_equal(local.run("g", {"x": small})["y"], small)
    assert local.stats()["devices"][0]["used_bytes"] < large.nbytes


def test_clients_of_a_graph_that_ends_in_a_search_share_batches_and_get_their_own_hits(serve):
    rng = np.random.default_rng(1)
    rows = rng.standard_normal((500, 16), "f4")
    g = roost.Graph()
    g.output("ids", g.search("t", g.input("x", "float32", ["n", 16]) * 0.5, k=1)[0])

    def ask(seed):
        wanted = np.random.default_rng(seed).integers(500, size=2)
        with roost.connect(address) as own:
            return own.run("g", {"x": 2 * rows[wanted]})["ids"][:, 0].tolist() == wanted.tolist()

    with serve("cpu:0,cpu:1") as (address, _), roost.connect(address) as db:
        db.create_table("t", 16, shards=2).upsert(np.arange(500), rows)
        db.put_graph("g", g, max_batch=16, max_delay=60)
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(ask, range(32)))
        stats = db.stats()["graphs"]["g"]
        assert (stats["requests"], stats["batches"]) == (32, 4)
