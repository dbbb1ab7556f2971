"""A tensor that is split by rows is stored, read and restored like any other."""

import itertools
import time

import numpy as np
import pytest

import roost

THREE = ["cpu:0", "cpu:1", "deferred:0"]
MB = 1 << 20


@pytest.fixture
def db():
    with roost.open(":memory:", devices=THREE, device_memory=8 * MB) as client:
        yield client


def used_bytes(db):
    return [device["used_bytes"] for device in db.stats()["devices"]]


def refused(kind, match, call, *args, **kwargs):
    with pytest.raises(roost.Error, match=match) as caught:
        call(*args, **kwargs)
    assert caught.value.kind == kind


@pytest.mark.parametrize("shards", [2, 3, 11])
def test_every_slice_is_numpys(db, shards):
    x = np.arange(11 * 6, dtype=np.int16).reshape(11, 2, 3)
    db.put("x", x, shards=shards)
    np.testing.assert_array_equal(db.get("x"), x, strict=True)
    ends = [None, -20, -11, -4, -1, 0, 3, 4, 10, 11]
    for start, stop, step in itertools.product(ends, ends, [1, 2, 5, -1, -3, 2**62, -(2**63)]):
        rows = slice(start, stop, step)
        np.testing.assert_array_equal(db.get("x", rows=rows), x[rows], strict=True)


@pytest.mark.parametrize("place", ["device", "cached", "host"])
def test_it_may_be_larger_than_any_device(db, rng, place):
    x = rng.standard_normal((12 * 1024 + 1, 256), np.float32)
    refused("exhausted", "x", db.put, "x", x, place="device")
    version = db.put("x", x, shards=3, place=place)
    info = db.info("x")
    assert (info.shape, info.dtype, info.bytes) == (x.shape, x.dtype, x.nbytes)
    assert (sorted(info.devices), info.version) == (THREE, version)
    assert info.location == ("host" if place == "host" else "device")
    np.testing.assert_array_equal(db.get("x"), x)
    db.delete("x")
    assert (used_bytes(db), db.stats()["host_used_bytes"]) == ([0, 0, 0], 0)


def test_shards_are_evicted_one_by_one_and_read_only_where_needed(db):
    x = np.arange(3 * MB, dtype=np.float32).reshape(3, -1)
    db.put("x", x, shards=3)
    db.put("other", np.zeros(6 * MB, np.uint8), device="cpu:1", place="device")
    assert db.info("x").location == "mixed"
    before = {device["name"]: device["bytes_out"] for device in db.stats()["devices"]}
    np.testing.assert_array_equal(db.get("x", rows=slice(2, 3)), x[2:])
    read = [d["name"] for d in db.stats()["devices"] if d["bytes_out"] > before[d["name"]]]
    assert read == [db.info("x").devices[2]]
    db.delete("other")
    np.testing.assert_array_equal(db.get("x"), x)
    assert db.info("x").location == "device"


def test_a_put_that_one_device_refuses_changes_nothing(db):
    db.put("x", np.ones(3), shards=3)
    db.put("other", np.zeros(6 * MB, np.uint8), device="cpu:1", place="device")
    before = used_bytes(db)
    refused("exhausted", "x", db.put, "x", np.zeros(12 * MB, np.uint8), shards=3, place="device")
    assert (db.get("x").tolist(), used_bytes(db)) == ([1, 1, 1], before)


def test_bad_requests(db):
    x = np.ones((4, 2))
    for match, value, options in [
        ("use 1 to 256", x, {"shards": 0}),
        ("use 1 to 256", np.ones(300), {"shards": 257}),
        ("too few rows", x, {"shards": 5}),
        ("too few rows", np.float32(1), {"shards": 2}),
        ("only a dense tensor", {"a": x}, {"shards": 2}),
        ("only a dense tensor", roost.Sparse([[0]], [1.0], (4,)), {"shards": 2}),
        ("cannot be named", x, {"shards": 2, "device": "cpu:0"}),
    ]:
        refused("invalid", match, db.put, "x", value, **options)
    assert db.list() == []
    db.put("x", x, shards=2)
    refused("invalid", "no fields", db.get, "x", field="0")
    refused("invalid", "step", db.get, "x", rows=slice(0, 1, 0))


def test_replacing_and_expiring(db):
    version = db.put("x", np.arange(6), shards=2)
    devices = db.info("x").devices
    refused("conflict", "version", db.put, "x", np.arange(7), shards=2, if_version=version + 1)
    db.put("x", np.arange(8), shards=2, if_version=version)
    assert db.info("x").devices == devices
    for shards in (5, 1, 3):
        db.put("x", np.arange(9) * shards, shards=shards)
        assert len(db.info("x").devices) == shards
        assert db.get("x").tolist() == list(range(0, 9 * shards, shards))
    db.put("x", np.arange(9), shards=3, ttl=0.05)
    deadline = time.monotonic() + 30
    while any(used_bytes(db)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (db.list(), used_bytes(db)) == ([], [0, 0, 0])


@pytest.mark.parametrize("place", ["device", "host"])
@pytest.mark.parametrize("later", [THREE, ["cpu:0"], ["cpu:2", "cpu:3"]])
def test_it_survives_a_restart_on_any_devices(tmp_path, rng, later, place):
    x = rng.standard_normal((2000, 500), np.float32)
    with roost.open(tmp_path, devices=THREE) as db:
        db.put("x", x[::-1], shards=2)
        db.put("x", x, shards=3, place=place)
        db.put("brief", x, shards=2, durable=False)
        devices = db.info("x").devices
    with roost.open(tmp_path, devices=later) as db:
        assert (db.list(), set(db.info("x").devices)) == (["x"], set(later))
        assert later != THREE or db.info("x").devices == devices
        np.testing.assert_array_equal(db.get("x"), x)


@pytest.mark.parametrize("durable", [False, True])
def test_a_backup_keeps_it_split(tmp_path, rng, durable):
    x = rng.standard_normal((2000, 500), np.float32)
    with roost.open(tmp_path / "data", devices=THREE) as db:
        db.put("x", x, shards=4, durable=durable)
        db.backup(tmp_path / "backup")
    with roost.open(tmp_path / "backup", devices=["cpu:0", "cpu:1"]) as db:
        assert sorted(db.info("x").devices) == ["cpu:0", "cpu:0", "cpu:1", "cpu:1"]
        np.testing.assert_array_equal(db.get("x"), x)


def test_through_a_server(serve, rng):
    x = rng.standard_normal((5000, 500), np.float32)
    with serve("cpu:0,cpu:1") as (address, _), roost.connect(address) as db:
        db.put("x", x, shards=2)
        np.testing.assert_array_equal(db.get("x", rows=slice(None, None, -3)), x[::-3])


def test_a_failed_device_says_why_and_is_given_nothing_new(db):
    refused("not_found", "x", db.get, "x")
    assert [device["failure"] for device in db.stats()["devices"]] == [None] * 3
    fatal = np.frombuffer(b"fail this device", np.uint8)
    refused("unavailable", "told to fail", db.put, "x", fatal, device="deferred:0")
    failures = [device["failure"] for device in db.stats()["devices"]]
    assert failures == [None, None, "the test device was told to fail"]
    db.put("x", np.arange(6), shards=3)
    assert set(db.info("x").devices) == {"cpu:0", "cpu:1"}
