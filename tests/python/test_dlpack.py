"""Arrays pass to and from other libraries through DLPack. NumPy stands in for those."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import roost
from reference import DTYPES, Foreign, Legacy, assert_same, fails, random_bits

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != "bfloat16"]
needs_versions = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no DLPack 1.0"
)


@pytest.mark.parametrize("wrap", [Foreign, Legacy])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_any_layout_means_its_values_both_ways(local, rng, dtype, wrap):
    values = random_bits(rng, (30, 40, 50), dtype)
    for given in (values, values.T, values[::-2, 1:, ::3], values[1, 2, 3, ...], values[:, :0]):
        local.put("t", wrap(given))
        assert_same(local.get("t"), given)
        assert_same(np.from_dlpack(wrap(local.get("t", device="cpu"))), given)


def test_fields_and_table_arguments_may_be_foreign(db, rng):
    ids, rows = np.arange(3000), rng.normal(size=(3000, 4)).astype("f4")
    db.put("tuple", {"a": Foreign(rows), "b": Legacy(ids)})
    fields = db.get("tuple", device="cpu")
    assert_same(np.from_dlpack(fields["a"]), rows)

    table = db.create_table("t", dim=4, columns={"seen": int})
    table.upsert(Foreign(fields["b"]), fields["a"], seen=Foreign(ids[::-1]))
    hits = table.search(Foreign(rows[:2]), k=1, ids=Foreign(ids[:9]), columns="seen")
    assert (hits.ids, hits["seen"]) == ([[0], [1]], [[2999], [2998]])


def test_bfloat16_passes_although_numpy_cannot_export_it(local, rng):
    values = random_bits(rng, (3, 4), "bfloat16")
    local.put("t", values)
    local.put("u", Foreign(local.get("t", device="cpu")))
    assert_same(local.get("u"), values)


def test_torch_reads_every_type(local):
    torch = pytest.importorskip("torch")
    for dtype in DTYPES:
        local.put("t", np.array([[0, 1]]).astype(dtype))
        for wrap in (Foreign, Legacy):
            tensor = torch.from_dlpack(wrap(local.get("t", device=torch.device("cpu"))))
            assert (tensor.dtype, tensor.tolist()) == (getattr(torch, dtype), [[0, 1]])


@needs_versions
def test_a_reply_follows_the_consumers_options(local):
    local.put("t", np.arange(4, dtype="i2"))
    given = local.get("t", device="cpu")
    assert isinstance(given, roost.DeviceArray)
    assert (given.shape, given.dtype, given.device) == ((4,), np.int16, "cpu")
    assert repr(given) == "<roost.DeviceArray int16 [4] on cpu>"
    assert '"dltensor"' in repr(given.__dlpack__())
    assert '"dltensor_versioned"' in repr(given.__dlpack__(max_version=(1, 0)))
    with pytest.raises(BufferError):
        given.__dlpack__(dl_device=(2, 0))

    shared, copy = np.from_dlpack(given), np.from_dlpack(given, copy=True)
    shared[0] = 9
    assert np.asarray(given).tolist() == [9, 1, 2, 3]
    assert copy.tolist() == local.get("t").tolist() == [0, 1, 2, 3]
    del given
    gc.collect()
    assert shared.tolist() == [9, 1, 2, 3]


@needs_versions
def test_a_read_only_array_is_accepted(local):
    local.put("t", Foreign(np.broadcast_to(3, (2, 2))))
    assert local.get("t").tolist() == [[3, 3], [3, 3]]


def test_the_producer_gets_its_array_back(local):
    values = np.arange(100_000)
    before = sys.getrefcount(values)
    local.put("t", {"a": Foreign(values), "b": Legacy(values)})
    assert sys.getrefcount(values) == before


def test_what_dlpack_cannot_carry_is_refused(local):
    def offering(capsule):
        return SimpleNamespace(__dlpack__=lambda **_: capsule)

    once = offering(np.ones(2).__dlpack__())
    local.put("t", once)
    local.delete("t")
    for given, cause in [
        (Foreign(np.ones(2, complex)), "type 5, 128 bits"),
        (Foreign(np.ones(2, ">f4")), "byte"),
        (offering(None), "not a capsule"),
        (once, "used before"),
    ]:
        with fails("invalid", f"field 'a'.*{cause}"):
            local.put("t", {"a": given})
    assert local.list() == []


def test_a_gpu_that_is_not_there_is_unsupported(db):
    db.put("t", [1])
    with fails("unsupported", "cuda:999"):
        db.get("t", device="cuda:999")
