"""Tuples, slices, versions, expiry and waiting."""

import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost
from reference import DTYPES, assert_same, fails, random_bits


def test_a_tuple_keeps_its_fields_in_order(db, rng):
    fields = {dtype: random_bits(rng, (40, 90), dtype).T for dtype in reversed(DTYPES)}
    fields |= {"é": np.array(7), "empty": np.ones((2, 0), "f2")}
    db.put("t", types.MappingProxyType(fields))
    whole, info = db.get("t"), db.info("t")
    assert list(whole) == list(info.fields) == list(fields)
    assert (info.kind, hasattr(info, "shape")) == ("tuple", False)
    for name, values in fields.items():
        assert_same(whole[name], values)
        assert_same(db.get("t", field=name), values)
        described = info.fields[name]
        assert described.keys() == roost.FieldInfo.__annotations__.keys()
        assert (described["dtype"], described["shape"]) == (values.dtype.name, values.shape)
    with fails("not_found", "colour"):
        db.get("t", field="colour")


def test_a_reader_never_sees_half_of_a_tuple(db):
    def write():
        for number in range(100):
            db.put("t", {"a": np.full(9000, number), "b": [number]})

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        db.wait("t", 60)
        for _ in range(100):
            fields = db.get("t")
            assert (fields["a"] == fields["b"]).all()
        writer.result()


def test_rows_mean_what_a_slice_means_to_numpy(db, rng):
    values = rng.normal(size=(9, 2, 3))
    db.put("tensor", values)
    db.put("tuple", {"a": [1], "b": values})
    bounds = [None, None, *range(-11, 12), np.int8(3), 2**70, -(2**70)]
    steps = [None, 1, 2, 4, -1, -3, 2**70, -(2**70)]
    for _ in range(200):
        rows = slice(*(choices[rng.integers(len(choices))] for choices in (bounds, bounds, steps)))
        assert_same(db.get("tensor", rows=rows), values[rows])
        assert_same(db.get("tuple", rows=rows, field="b"), values[rows])


def test_versions_let_threads_count_without_losing_a_step(db):
    def add(count):
        while count:
            value, version = db.get_with_version("n")
            try:
                db.put("n", value + 1, if_version=version)
                count -= 1
            except roost.Error as error:
                if error.kind != "conflict":
                    raise

    db.put("n", 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [25] * 4))
    assert db.get_with_version("n") == (100, db.info("n").version)


def test_a_delete_can_depend_on_the_version(db):
    old, new = db.put("t", [1]), db.put("t", [2])
    with fails("conflict"):
        db.delete("t", if_version=old)
    db.delete("t", if_version=new)
    assert db.list() == []


def test_an_object_goes_when_its_time_is_up(db):
    db.put("kept", [1], ttl=0.05)
    db.put("kept", [2])
    db.put("later", {"a": [1]}, ttl=1000)
    start = time.monotonic()
    db.put("brief", [1], ttl=0.1)
    while "brief" in db.list():
        assert time.monotonic() < start + 30
    assert time.monotonic() >= start + 0.09
    with fails("not_found"):
        db.get("brief")
    assert db.list() == ["kept", "later"]
    assert db.info("kept").ttl_seconds is None
    assert 900 < db.info("later").ttl_seconds < 1000


def test_wait_answers_with_the_first_newer_version(db):
    first = db.put("t", [1])
    assert db.wait("t") == first
    with fails("timeout"):
        db.wait("t", timeout=0.02, newer_than=first)
    with ThreadPoolExecutor(2) as pool:
        newer, other = pool.submit(db.wait, "t", 60, newer_than=first), pool.submit(db.wait, "u")
        assert db.put("t", [2]) == newer.result()
        assert not other.done()
        assert db.put("u", {"a": [1]}) == other.result()


@pytest.mark.parametrize("place", ["device", "host"])
def test_info_says_where_a_tensor_lies(db, place):
    db.put("t", [1], place=place)
    assert db.info("t").location == place


def test_cached_tensors_move_to_the_host_and_back(rng):
    budgets = {"device_memory": 16 << 20, "host_memory": 70 << 20}
    with roost.open(":memory:", devices=["cpu:0"], **budgets) as db:
        tensors = rng.integers(0, 256, (16, 4 << 20), np.uint8)
        for number, tensor in enumerate(tensors):
            db.put(str(number), tensor)
        assert (db.info("0").location, db.info("15").location) == ("host", "device")
        with fails("exhausted"):
            db.put("more", tensors[:2])
        for number, tensor in enumerate(tensors):
            assert_same(db.get(str(number)), tensor)
        stats = db.stats()
        assert stats["host_budget_bytes"] == 70 << 20
        assert stats["host_used_bytes"] >= tensors.nbytes
        assert stats["devices"][0]["evictions"] >= 12
