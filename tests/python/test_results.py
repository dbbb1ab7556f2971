"""Hits and rows behave like the sequences and arrays that people take them for."""

import pickle

import numpy as np
import pytest

from reference import assert_same, fails


@pytest.fixture
def table(local):
    table = local.create_table("t", dim=1, columns={"name": str})
    table.upsert([10, 11, 12], [[0], [1], [2]], name=["a", "b", "c"])
    return table


def test_hits_are_indexed_by_query(table):
    hits = table.search([[0], [2]], k=2, columns="name")
    assert len(hits) == len(hits.ids) == len(hits["name"]) == 2
    assert_same(hits.ids[-1], np.array([12, 11]))
    assert_same(hits.distances[np.int32(0)], np.array([0, 1], np.float32))
    assert [ids.tolist() for ids in hits.ids[::-1]] == [[12, 11], [10, 11]]
    assert [(one.ids[0], one["name"][1], len(one)) for one in hits] == [(10, "b", 2), (12, "b", 2)]
    for beyond in (2, -3):
        with pytest.raises(IndexError):
            hits.ids[beyond]
    with fails("not_found", "seen"):
        hits["seen"]


def test_hits_of_one_length_are_a_matrix(table):
    hits = table.search([[0], [2]], k=2)
    expected = np.array([[10, 11], [12, 11]])
    assert_same(np.asarray(hits.ids), expected)
    assert_same(np.array(hits.ids, np.float32), expected.astype(np.float32))
    assert_same(hits.ids[:, 0], expected[:, 0])
    assert (hits.ids == expected).all()
    assert hits.ids == expected.tolist()
    assert hits.ids != [[10, 11], [12, 10]]
    assert not np.shares_memory(np.array(hits.ids), hits.ids.flat)
    assert np.asarray(table.search([[0], [2]], ids=[]).ids).shape == (2, 0)


def test_hits_of_several_lengths_are_never_padded(table):
    hits = table.search([[0], [1], [9]], radius=1)
    assert hits.ids == [[10, 11], [11, 10, 12], []]
    assert hits.ids[1, -1] == 12
    with fails("invalid", "from 0 to 3 hits"):
        np.asarray(hits.ids)


def test_results_can_be_shown_and_pickled(table):
    hits, rows = table.search([0], k=2, columns=["name"]), table.get([12])
    shown = "Hits(ids=[[10, 11]], distances=[[0., 1.]], columns={'name': [['a', 'b']]})"
    assert repr(hits) == shown
    assert len(repr(table.search(np.zeros((5000, 1))))) < 500
    assert (len(rows), "array([12])" in repr(rows)) == (1, True)
    for result in (hits, hits[0], rows, table.info()):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
