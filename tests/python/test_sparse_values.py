"""Every library's sparse tensors are stored, fetched and fed to graphs as the same values."""

import pickle
import types

import numpy as np
import pytest
import scipy.sparse

import roost
from reference import assert_same, fails
from small_models import WEIGHTS, layer

DENSE = np.float32([[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 0, 4], [0, 0, 0, 0]])
# Unsorted, and with a repeated index.
INDICES, VALUES = np.array([[2, 3], [0, 1], [2, 0], [0, 3], [2, 3]]), np.float32([1, 2, 3, 1, 3])


def check(db, given):
    db.put("s", given)
    assert_same(db.get("s").to_dense(), DENSE)
    db.put_graph("m", layer(), sparse=["x"])
    for x in given, roost.Key("s"):
        assert_same(db.run("m", {"x": x})["product"], DENSE @ WEIGHTS)


def test_a_triple_comes_back_as_it_was_given(db):
    check(db, roost.Sparse(INDICES, VALUES, DENSE.shape))
    got, version = db.get_with_version("s")
    assert_same(got.indices, INDICES)
    assert_same(got.values, VALUES)
    assert_same(got.to_scipy().toarray(), DENSE)
    info = db.info("s")
    assert (info.kind, info.dtype, info.shape, info.version) == (
        "sparse",
        "float32",
        (4, 4),
        version,
    )
    assert got.dense_shape == pickle.loads(pickle.dumps(got)).dense_shape == (4, 4)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_scipy(local, layout):
    for kind in scipy.sparse.coo_array, scipy.sparse.coo_matrix:
        check(local, kind((VALUES, INDICES.T), DENSE.shape).asformat(layout))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_pytorch(local):
    torch = pytest.importorskip("torch")
    coo = torch.sparse_coo_tensor(INDICES.T, VALUES, DENSE.shape, requires_grad=True)
    for given in coo, coo.detach().to_sparse_csr(), coo.detach().to_sparse_csc():
        check(local, given)
    with fails("unsupported", "single values"):
        local.put("s", torch.ones(2, 2).to_sparse(1))


def test_anything_with_the_attributes_of_tensorflows(local):
    check(
        local, types.SimpleNamespace(indices=INDICES, values=VALUES, dense_shape=np.array([4, 4]))
    )


def test_offsets_end_with_the_count_unless_said_otherwise(local):
    ids, weights = [1, 3, 3, 0], [2.0, 1.0, 4.0, 3.0]
    check(local, roost.Sparse.from_offsets(ids, [0, 2, 2, 4, 4], 4, weights))
    check(
        local, roost.Sparse.from_offsets(ids, [0, 2, 2, 4], 4, weights, include_last_offset=False)
    )
    assert_same(roost.Sparse.from_offsets([1, 1], [0, 2], 2).to_dense(), np.float32([[0, 2]]))
    with fails("invalid", "must end with the number of ids, 4"):
        roost.Sparse.from_offsets(ids, [0, 2], 4)


@pytest.mark.parametrize(
    ("sparse", "dense"),
    [
        (roost.Sparse([], [], (2, 3)), np.zeros((2, 3), "f4")),
        (roost.Sparse.from_offsets([], [0], 3), np.zeros((0, 3), "f4")),
        (roost.Sparse([2, 0], [5, 6], [3]), np.array([6, 0, 5])),
        (
            roost.Sparse(np.uint8([[1, 0, 1]]), [True], (2, 1, 2)),
            np.arange(4).reshape(2, 1, 2) == 3,
        ),
    ],
)
def test_any_rank_type_and_emptiness_survives(db, sparse, dense):
    db.put("s", sparse)
    assert_same(db.get("s").to_dense(), dense)


def test_bad_tensors_are_named_and_not_stored(db):
    for parts, cause in [
        (([[0, 1], [2, 9]], [1, 2], (3, 9)), r"entry 1 .* \[2, 9\]"),
        (([[-1, 0]], [1], (3, 9)), r"\[-1, 0\]"),
        (([[0, 1]], [1, 2], (3, 9)), "2 values"),
        (([[0.5, 1]], [1], (3, 9)), "integers"),
        (([[0, 1]], [1], (3, -9)), "negative"),
        (([[0, 1]], [1], (3, 9.0)), "dense_shape"),
        (([[0, 1]], [1e300], (3, 9)), "overflow"),
        (([[0, 1]], ["a"], (3, 9)), "values"),
    ]:
        with fails("invalid", cause):
            db.put("s", roost.Sparse(*parts))
        with fails("invalid", cause):
            roost.Sparse(*parts).to_dense()
    assert db.list() == []
