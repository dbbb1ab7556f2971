"""Tensors come back as they went in, whatever form the caller held them in."""

import array
import collections
import gc
import json

import ml_dtypes
import numpy as np
import pytest

import roost
from reference import DTYPES, assert_same, fails, random_bits


def layouts(values):
    """Arrays with the same values as a 3-D one, laid out otherwise."""
    yield np.asfortranarray(values)
    yield np.ascontiguousarray(values[::-1, :, ::-1])[::-1, :, ::-1]
    yield np.repeat(values, 2, axis=1)[:, ::2]
    yield np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)
    yield np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1).reshape(values.shape)
    swapped = values.view(f"u{values.itemsize}").byteswap().view(values.dtype.newbyteorder())
    yield swapped
    yield np.asfortranarray(swapped.view(f"u{values.itemsize}")).view(swapped.dtype)
    yield np.ma.masked_array(values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_keeps_its_bits_in_every_layout(db, rng, dtype):
    values = random_bits(rng, (3, 4, 5), dtype)
    for given in [values, *layouts(values)]:
        db.put("t", given)
        assert_same(db.get("t"), values)
    assert db.info("t").dtype == dtype


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (0, 3, 1), (1,) * 32])
def test_shapes_survive(db, shape):
    for dtype in ("int16", ">f8", "bfloat16"):
        db.put("t", np.full(shape, 3, dtype))
        assert_same(db.get("t"), np.full(shape, 3, np.dtype(dtype).newbyteorder("=")))
        assert db.info("t").shape == shape


@pytest.mark.parametrize(
    ("given", "values", "dtype"),
    [
        (7, 7, "int64"),
        (2**64 - 1, 2**64 - 1, "uint64"),
        (0.1, 0.1, "float64"),
        (True, True, "bool"),
        (np.float16(1.5), 1.5, "float16"),
        (ml_dtypes.bfloat16(1.5), 1.5, "bfloat16"),
        ([], [], "float64"),
        ([[], []], [[], []], "float64"),
        ([[1, 2], (3, 4)], [[1, 2], [3, 4]], "int64"),
        ([1, 2.5], [1, 2.5], "float64"),
        ([2**60, 0.5], [2**60, 0.5], "float64"),
        ([2**60 + 1, -1], [2**60 + 1, -1], "int64"),
        ([2**63 + 1, 1], [2**63 + 1, 1], "uint64"),
        ([[2**63 + 1], [1]], [[2**63 + 1], [1]], "uint64"),
        ([np.uint64(2**60 + 1), np.int64(-1)], [2**60 + 1, -1], "int64"),
        ([np.ones(2, "f4"), np.zeros(2, ">f4")], [[1, 1], [0, 0]], "float32"),
        (range(9, 0, -4), [9, 5, 1], "int64"),
        (range(2**62 + 1, 2**62 + 3), [2**62 + 1, 2**62 + 2], "int64"),
        (collections.deque([1, 2]), [1, 2], "int64"),
        (array.array("q", [1, 2]), [1, 2], "int64"),
        (np.array([1, 2], np.ulonglong), [1, 2], "uint64"),
        (np.broadcast_to(np.int8(4), (2, 2)), [[4, 4], [4, 4]], "int8"),
    ],
    ids=repr,
)
def test_python_values_mean_what_they_say(local, given, values, dtype):
    local.put("t", given)
    assert_same(local.get("t"), np.array(values, dtype))


def test_torch_tensors_mean_their_values(local):
    torch = pytest.importorskip("torch")
    values = np.arange(12).reshape(3, 4)
    for dtype in ("int32", "float16", "bfloat16", "float32"):
        tensor = torch.tensor(values).to(getattr(torch, dtype))
        tensor.requires_grad_(tensor.is_floating_point())
        for given, expected in [(tensor.T, values.T), (tensor[1, 2], 6), (list(tensor), values)]:
            local.put("t", given)
            assert_same(local.get("t"), np.array(expected).astype(dtype))
    with fails("conflict", "sparse"):
        local.put("t", torch.eye(2).to_sparse())

    table = local.create_table("rows", dim=4, columns={"seen": torch.int32})
    table.upsert(torch.arange(3), torch.tensor(values).bfloat16(), seen=torch.tensor([5, 6, 7]))
    hits = table.search(torch.zeros(4), where=table["seen"] > torch.tensor(5))
    assert hits.ids.tolist() == [[1, 2]]


def test_neither_side_can_change_the_others_data(db):
    given = np.arange(5.0)
    db.put("t", given)
    given[0] = -1
    db.get("t")[1] = -1
    assert_same(db.get("t"), np.arange(5.0))


def test_a_reply_outlives_its_node():
    with roost.open(":memory:", devices=["cpu:0"]) as db:
        db.put("t", np.arange(1_000_000))
        tail = db.get("t")[-3:]
    del db
    gc.collect()
    assert tail.tolist() == [999_997, 999_998, 999_999]


def test_a_large_tensor_arrives_whole(db, rng):
    values = rng.integers(0, 2**63, (1201, 2501))
    db.put("t", values)
    assert_same(db.get("t"), values)


def test_names_are_listed_and_deleted(db):
    for name in ("w/é", "w/a", "x"):
        db.put(name, [1])
    assert db.list() == ["w/a", "w/é", "x"]
    assert db.list("w/") == ["w/a", "w/é"]
    db.delete("w/a")
    assert db.list("w/") == ["w/é"]
    for call in (db.get, db.info, db.table):
        with fails("not_found", "w/a"):
            call("w/a")


def test_a_write_can_depend_on_the_version(db):
    first = db.put("t", [1], if_version=0)
    second = db.put("t", [2], if_version=first)
    assert second > first
    for stale in (0, first):
        with fails("conflict"):
            db.put("t", [3], if_version=stale)
    assert db.get("t").tolist() == [2]


@pytest.mark.parametrize("place", ["cached", "device", "host"])
def test_info_has_keys_and_attributes(db, place):
    version = db.put("t", np.ones((2, 3), np.int16), place=place)
    info = db.info("t")
    assert (info.name, info.kind, info.dtype, info.shape) == ("t", "tensor", "int16", (2, 3))
    assert (info["place"], info["version"]) == (place, version)
    assert info.bytes >= 12
    assert not hasattr(info, "metric")
    assert json.loads(json.dumps(info))["shape"] == [2, 3]
    assert_same(db.get("t"), np.ones((2, 3), np.int16))


def test_stats_count_requests_and_memory(db):
    before = db.stats()
    db.put("t", np.zeros(1 << 20, np.uint8), place="device")
    after = db.stats()
    assert after.keys() == roost.Stats.__annotations__.keys()
    assert after["devices"][0].keys() == roost.DeviceStats.__annotations__.keys()
    assert after["requests"] > before["requests"]
    for count in ("used_bytes", "bytes_in"):
        assert after["devices"][0][count] >= before["devices"][0][count] + (1 << 20)


def test_a_node_keeps_to_its_devices_and_budget():
    with roost.open(":memory:", devices=("cpu:0", "cpu:1"), device_memory=64 << 20) as db:
        budgets = {device["name"]: device["budget_bytes"] for device in db.stats()["devices"]}
        assert budgets == {"cpu:0": 64 << 20, "cpu:1": 64 << 20}
        db.put("t", [1], device="cpu:1")
        assert db.info("t").devices == ["cpu:1"]
        with fails("exhausted"):
            db.put("large", np.zeros(65 << 20, np.uint8), place="device")
