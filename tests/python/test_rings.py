"""Rings keep the latest rows, oldest first: on a device, in a graph and on disk."""

import asyncio
import threading

import numpy as np
import pytest

import roost


def assert_equal(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(("capacity", "row_shape"), [(1, ()), (7, (2,)), (300, (3, 5))])
def test_a_ring_holds_the_latest_rows(db, rng, capacity, row_shape):
    ring = db.create_ring("r", capacity=capacity, row_shape=row_shape, dtype="int16")
    g = roost.Graph()
    g.output("y", g.key("r") + g.input("x", "int16"))
    held = np.zeros((0, *row_shape), np.int16)
    for count in [0, *rng.integers(capacity // 2 + 2, size=8), capacity, 3 * capacity + 1, 1]:
        rows = rng.integers(1000, size=(count, *row_shape))
        assert ring.append(rows) == count
        held = np.concatenate([held, rows.astype(np.int16)])[-capacity:]
        assert len(ring) == len(held)
        assert_equal(ring.read(), held)
        for last in 0, 1, capacity // 2, 2**62:
            assert_equal(ring.read(last=last), held[max(len(held) - last, 0) :])
        assert_equal(db.get("r", rows=slice(None, 1, -3)), held[:1:-3])
        assert_equal(db.run(g, {"x": roost.Key("r")})["y"], 2 * held)
    assert ring.append(held[0]) == 1
    assert_equal(db.ring("r").read(last=1), held[:1])


def test_an_append_moves_only_its_rows_and_a_graph_moves_none(db):
    def traffic():
        device = db.stats()["devices"][0]
        return device["bytes_in"] + device["bytes_out"]

    used = db.stats()["devices"][0]["used_bytes"]
    ring = db.create_ring("r", capacity=100_000, row_shape=[2])
    ring.append(np.ones((150_000, 2), np.float32))
    g = roost.Graph()
    g.output("y", g.key("r").sum())
    before = traffic()
    ring.append([[5, 5]] * 10)
    assert db.run(g)["y"] == 200_080
    assert traffic() - before < 200
    info = ring.info()
    assert (info.kind, info.capacity, info.rows, info.row_shape) == ("ring", 100_000, 100_000, (2,))
    db.delete("r")
    assert db.stats()["devices"][0]["used_bytes"] == used


def test_bad_requests_change_nothing(db):
    ring = db.create_ring("r", capacity=4, row_shape=[2], dtype="uint8")
    ring.append([[1, 2]])
    db.put("w", np.ones(2))
    for kind, text, call in [
        ("invalid", "overflows", lambda: db.create_ring("x", capacity=2**62)),
        ("exhausted", "no room", lambda: db.create_ring("x", capacity=2**45)),
        ("invalid", "capacity", lambda: db.create_ring("x", capacity=0)),
        ("invalid", "negative", lambda: db.create_ring("x", 4, row_shape=[-1])),
        ("invalid", "no elements", lambda: db.create_ring("x", 4, row_shape=[0])),
        ("invalid", "string", lambda: db.create_ring("x", 4, dtype="string")),
        ("invalid", "cpu:9", lambda: db.create_ring("x", 4, device="cpu:9")),
        ("conflict", "exists", lambda: db.create_ring("r", 4, [2], "uint8")),
        ("conflict", "capacity 5", lambda: db.create_ring("r", 5, [2], "uint8", exist_ok=True)),
        ("conflict", "not a ring", lambda: db.create_ring("w", 4, exist_ok=True)),
        ("conflict", "not a ring", lambda: db.ring("w")),
        ("not_found", "x", lambda: db.ring("x")),
        ("conflict", "is a ring", lambda: db.put("r", np.ones(2))),
        ("conflict", "is a ring", lambda: db.create_table("r", 2)),
        ("invalid", r"\[1, 3\]", lambda: ring.append([[1, 2, 3]])),
        ("invalid", "row 1", lambda: ring.append([[3, 4], [5, 256]])),
        ("invalid", "last", lambda: ring.read(last=-1)),
        ("invalid", "no fields", lambda: db.get("r", field="a")),
    ]:
        with pytest.raises(roost.Error, match=text) as failure:
            call()
        assert failure.value.kind == kind
    assert db.list() == ["r", "w"]
    assert db.create_ring("r", 4, [2], "uint8", exist_ok=True).read().tolist() == [[1, 2]]


def test_a_graph_sees_one_version_while_others_append(local):
    ring = local.create_ring("r", capacity=64, dtype="int64")
    ring.append(np.zeros(64))
    g = roost.Graph()
    g.output("y", g.op("Concat", g.key("r"), g.input("x", "int64"), axis=0))
    writer = threading.Thread(target=lambda: [ring.append([i] * 64) for i in range(2000)])
    writer.start()
    while writer.is_alive():
        assert len(set(local.run(g, {"x": roost.Key("r")})["y"])) == 1


def test_rings_survive_a_kill_and_a_backup(serve, tmp_path, rng):
    data, rows = str(tmp_path / "data"), rng.standard_normal((9000, 3), np.float32)
    capacities = {"tiny": 2, "full": 1000, "part": 20_000}
    for session in np.split(rows, [100, 5000]):
        with serve(data=data) as (address, process), roost.connect(address) as db:
            assert "brief" not in db.list()
            db.create_ring("brief", 500, [3], durable=False).append(rows[:600])
            db.create_ring("empty", 5, exist_ok=True)
            for name, capacity in capacities.items():
                ring = db.create_ring(name, capacity, [3], exist_ok=True)
                for part in np.split(session, [0, 1, 30, 70, 1600]):
                    ring.append(part)
            if len(session) == 4000:
                db.backup(tmp_path / "copy")
            process.kill()
    for folder in data, tmp_path / "copy":
        with roost.open(folder, devices=["deferred:0"]) as db:
            for name, capacity in capacities.items():
                assert_equal(db.ring(name).read(), rows[-capacity:])
            assert len(db.ring("empty")) == 0
            if folder != data:
                assert_equal(db.ring("brief").read(), rows[100:600])


def test_the_disk_keeps_no_more_than_the_capacity(tmp_path):
    with roost.open(tmp_path / "data", devices=["cpu:0"]) as db:
        ring = db.create_ring("r", capacity=10_000)
        for _ in range(100):
            ring.append(np.ones(3333, np.float32))
        assert db.backup(tmp_path / "copy") < 40_000 + 2 * 4096
        db.delete("r")
        assert db.backup(tmp_path / "none") < 500


def test_awaited_appends_keep_their_order(tmp_path):
    async def main(db):
        ring = await db.create_ring("r", capacity=20, dtype="int64")
        await asyncio.gather(*[ring.append(i) for i in range(30)])
        return await ring.count(), (await (await db.ring("r")).read(last=15)).tolist()

    with roost.open(tmp_path, devices=["cpu:0"]) as db:
        assert asyncio.run(main(db.aio)) == (20, list(range(15, 30)))
