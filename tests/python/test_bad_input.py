"""Bad input gets a `roost.Error` that names the cause, and changes nothing."""

import pickle

import numpy as np
import pytest

import roost
from reference import fails

ENDLESS = []
ENDLESS.append(ENDLESS)

NOT_TENSORS = [
    ([[1, 2], [3]], "ragged"),
    ([1, [2]], "ragged"),
    (ENDLESS, "nested too deeply"),
    ([np.ones((1,) * 32).tolist()], "(limit is|dimension of) 32"),
    (np.ones(2, complex), "complex128"),
    ([1j], "complex"),
    (np.array([1, 2], object), "object"),
    (np.array(["2027-01-01"], "datetime64[D]"), "datetime64"),
    ([np.timedelta64(1, "s")], "timedelta64"),
    (np.ones(2, np.longdouble), "float128"),
    (np.ones(2, "float8_e5m2"), "float8_e5m2"),
    (np.zeros(2, "i4,f4"), "f0"),
    (np.ma.masked_array([1, 2], [False, True]), "masked"),
    ([np.ma.masked_array([1, 2], [False, True])], "masked"),
    ([1, np.ma.masked], "masked"),
    (None, "NoneType"),
    ([1, None], "NoneType"),
    ("12", "str"),
    ([1, "2"], "str"),
    (b"12", "bytes"),
    ([{"a": 1}], "dict"),
    ({"a": [1], "b": {"c": 1}}, "field 'b'.*dict"),
    ({5: [1]}, "field's name"),
    ({1, 2}, "set"),
    (2**64, "64 bits"),
    ([0.5, -(2**63) - 1], "64 bits"),
    ([2**63, -1], f"both -1 and {2**63}"),
    ([2**53 + 1, 1.0], f"{2**53 + 1} is among floats"),
    ([[2**53 + 1], [1.0]], f"{2**53 + 1} is among floats"),
    ([np.int64(2**53 + 1), np.float32(1)], f"{2**53 + 1} is among floats"),
]

# Each is a call on `db`, or on its table `t`, and what the message must name.
BAD_CALLS = [
    (lambda db, t: db.put(5, [1]), "name must be a str, not int"),
    (lambda db, t: db.get(None), "NoneType"),
    (lambda db, t: db.put("", [1]), "empty"),
    (lambda db, t: db.put("\ud800", [1]), "surrogate"),
    (lambda db, t: db.put("w", [1], place="gpu"), "gpu"),
    (lambda db, t: db.put("w", [1], device=0), "device"),
    (lambda db, t: db.put("w", [1], if_version=-1), "negative"),
    (lambda db, t: db.put("w", [1], ttl="1"), "ttl"),
    (lambda db, t: db.put("w", [1], ttl=-1), "ttl"),
    (lambda db, t: db.put("w", [1], ttl=np.nan), "ttl"),
    (lambda db, t: db.put("w", [1], durable=None), "durable must be True or False"),
    (lambda db, t: db.get("w", rows=3), "rows must be a slice"),
    (lambda db, t: db.get("w", rows=slice(0, 1.5)), "integers"),
    (lambda db, t: db.get("w", rows=slice(0, 1, 0)), "step"),
    (lambda db, t: db.get("w", field=0), "field"),
    (lambda db, t: db.get("w", device="tpu:0"), "tpu"),
    (lambda db, t: db.wait("w", -1), "timeout"),
    (lambda db, t: db.wait("w", newer_than=-1), "newer_than"),
    (lambda db, t: db.delete("t", if_version="1"), "if_version"),
    (lambda db, t: db.with_timeout(np.nan), "timeout"),
    (lambda db, t: t.with_timeout("1"), "timeout"),
    (lambda db, t: db.backup(None), "folder must be a path"),
    (lambda db, t: db.backup(""), "empty"),
    (lambda db, t: db.backup("a\0b"), "NUL"),
    (lambda db, t: db.list(b"w"), "prefix"),
    (lambda db, t: db.create_table("u", dim=2.0), "dim must be an integer"),
    (lambda db, t: db.create_table("u", dim=0), "dim is 0"),
    (lambda db, t: db.create_table("u", 2, metric="hamming"), "hamming"),
    (lambda db, t: db.create_table("u", 2, dtype="int8"), "int8"),
    (lambda db, t: db.create_table("u", 2, columns=["seen"]), "dict"),
    (lambda db, t: db.create_table("u", 2, columns={"seen": "integer"}), "integer"),
    (lambda db, t: db.create_table("u", 2, columns={"seen": complex}), "complex128"),
    (lambda db, t: db.create_table("u", 2, columns={"seen": None}), "seen"),
    (lambda db, t: t.upsert([1]), "vectors"),
    (lambda db, t: t.upsert([1], [[1, 2, 3]]), r"\[1, 3\]"),
    (lambda db, t: t.upsert([1, 2], [[5, 5]]), "ids have length 2"),
    (lambda db, t: t.upsert([1, 2], [[5, 5], [np.nan, 5]]), "id 2"),
    (lambda db, t: t.upsert([1], [[1e300, 5]]), "id 1"),
    (lambda db, t: t.upsert([2**63], [[5, 5]], seen=0, tag=""), str(2**63)),
    (lambda db, t: t.update([1], colour=1), "colour"),
    (lambda db, t: t.update([1], seen=300), "300"),
    (lambda db, t: t.update([1], seen=1.5), "1.5"),
    (lambda db, t: t.update([1], seen="7"), "seen"),
    (lambda db, t: t.update([1], tag=7), "tag"),
    (lambda db, t: t.update([1, 2], seen=[7]), "seen"),
    (lambda db, t: t.update([1, 2], tag=["x"]), "1 value for 2 ids"),
    (lambda db, t: t.update([1, 2], tag=["x", None]), "tag.*NoneType"),
    (lambda db, t: t.update([1, 2], tag=np.ma.masked_array(["x", "y"], [0, 1])), "tag"),
    (lambda db, t: t.update([1, 2], tag={"x", "y"}), "tag.*set"),
    (lambda db, t: t.delete(np.array([False, True])), "mask"),
    (lambda db, t: t.delete([False, True]), "mask"),
    (lambda db, t: t.delete(True), "mask"),
    (lambda db, t: t.delete([1.5]), "1.5"),
    (lambda db, t: t.delete("1"), "ids"),
    (lambda db, t: t.delete(where="seen < 5"), "where must be a condition"),
    (lambda db, t: t.delete(where=t["seen"]), "where must be a condition"),
    (lambda db, t: t.delete(where=t["colour"] == 1), "colour"),
    (lambda db, t: t.delete(where=t["seen"] == "1"), "seen"),
    (lambda db, t: t.delete(where=t["seen"] < 2**64), "64 bits"),
    (lambda db, t: t.delete(where=t["seen"] == [1, 2]), "list"),
    (lambda db, t: t.delete(where=t["seen"] < np.datetime64(5, "ns")), "datetime64"),
    (lambda db, t: t.delete(where=t["seen"] < np.ma.masked), "masked"),
    (lambda db, t: t.delete(where=0 < t["seen"] < 5), "chained"),
    (lambda db, t: t.delete(where=t["seen"] > 0 and t["seen"] < 5), "`and`"),
    (lambda db, t: t.delete(where=t["seen"] > 0 & t["seen"] < 5), "brackets"),
    (lambda db, t: t.delete(where=(t["seen"] > 0) | True), "bool"),
    (lambda db, t: t.delete(where=t["seen"].isin(1)), "isin"),
    (lambda db, t: t.delete(where=t["seen"].isin(range(10**12))), "limit"),
    (lambda db, t: t.search([np.inf, 0]), "query 0"),
    (lambda db, t: t.search([0, 0], k=-1), "k is -1"),
    (lambda db, t: t.search([0, 0], k=2.5), "k must be an integer"),
    (lambda db, t: t.search([0, 0], k=2**63), f"k is {2**63}"),
    (lambda db, t: t.search([0, 0], radius="1"), "radius"),
    (lambda db, t: t.search([0, 0], columns=[1]), "columns"),
    (lambda db, t: t.search([0, 0], ids=t["seen"] > 0), "ids.*Condition"),
]


@pytest.mark.parametrize(("value", "cause"), NOT_TENSORS, ids=[cause for _, cause in NOT_TENSORS])
def test_what_is_no_tensor_is_refused(local, value, cause):
    with fails("invalid", cause):
        local.put("t", value)
    assert local.list() == []


def test_bad_calls_change_nothing(db):
    table = db.create_table("t", dim=2, columns={"seen": "int8", "tag": "str"})
    table.upsert([1, 2], [[1, 1], [2, 2]], seen=[1, 2], tag=["a", "b"])
    before = repr(table.get([1, 2]))
    for call, cause in BAD_CALLS:
        with fails("invalid", cause):
            call(db, table)
        assert (db.list(), len(table), repr(table.get([1, 2]))) == (["t"], 2, before)


def test_what_no_host_holds_is_exhausted(local):
    for value in (np.broadcast_to(0.0, (2**55,)), range(2**50)):
        with fails("exhausted"):
            local.put("t", value)


def test_a_condition_cannot_double_for_ever():
    where = roost.Column("seen") > 0
    with fails("invalid", "limit"):
        for _ in range(64):
            where |= where


def test_a_node_that_cannot_start_or_be_reached_says_why(tmp_path):
    with fails("invalid", "data must be a path"):
        roost.open(None)
    with fails("invalid", "host_memory"):
        roost.open(":memory:", host_memory=-1)
    with fails("invalid", "timeout"):
        roost.open(":memory:", timeout=-1)
    with fails("invalid", "tpu"):
        roost.open(":memory:", devices="tpu:0")
    with fails("invalid", "empty"):
        roost.open(":memory:", devices=[])
    with fails("invalid", "device_memory"):
        roost.open(":memory:", device_memory="1 GB")
    with fails("unavailable", "absent"):
        roost.connect(f"unix:{tmp_path}/absent")


def test_an_error_survives_pickling(local):
    with pytest.raises(roost.Error) as caught:
        local.get("absent")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.kind, str(copy)) == (roost.Error, "not_found", str(caught.value))
    assert "absent" in str(copy)


def test_a_lone_node_keeps_one_copy(local):
    g = roost.Graph()
    g.output("y", g.input("x", "float32") + 1)
    writes = {
        "g": lambda count: local.put_graph("g", g, replicas=count),
        "r": lambda count: local.create_ring("r", 4, replicas=count),
        "t": lambda count: local.create_table("t", 2, replicas=count),
        "w": lambda count: local.put("w", [1], replicas=count),
    }
    for name, write in writes.items():
        for kind, count in ("unsupported", 2), ("invalid", 0), ("invalid", "1"), ("invalid", True):
            with fails(kind, "replicas"):
                write(count)
        assert name not in local.list()
        write(np.int64(1))
        assert (local.info(name).replicas, local.info(name).copies) == (1, [])


def test_a_lone_node_has_no_members_to_manage(local):
    assert (local.nodes()["cluster"], local.nodes()["nodes"], local.stats()["nodes"]) == (
        "",
        [],
        {},
    )
    for manage in local.drain, local.resume, local.forget:
        with fails("unsupported", "no cluster"):
            manage("n1")
    with fails("invalid", "join is an empty"):
        roost.open(":memory:", join="")
