"""Batched and padded runs are answered as if they were alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost


def run_together(db, *values):
    """Each reply's `y`, or its error's kind. The graph waits for a full batch."""

    def ask(x):
        try:
            return db.run("g", {"x": x})["y"].tolist()
        except roost.Error as error:
            return error.kind

    with ThreadPoolExecutor(len(values)) as pool:
        return list(pool.map(ask, values))


@pytest.mark.parametrize("kind", ["table", "ring"])
def test_a_proof_does_not_outlast_the_size_that_it_rests_on(local, kind):
    g = roost.Graph()
    rows = g.key("rows")["vector"] if kind == "table" else g.key("rows")
    g.output("y", g.input("x", "float32", ["n", 1]) + rows)
    local.put_graph("g", g, max_batch=2, max_delay=60)
    if kind == "table":
        stored = local.create_table("rows", 1)
    else:
        stored = local.create_ring("rows", capacity=4, row_shape=[1], dtype="float32")

    def add(value):
        row = np.full((1, 1), value, "f4")
        stored.upsert([value], row) if kind == "table" else stored.append(row)

    add(1)
    assert run_together(local, [[10.0]], [[20.0]]) == [[[11]], [[21]]]
    assert local.stats()["graphs"]["g"]["batches"] == 1
    add(2)
    assert run_together(local, [[10.0]], [[20.0]]) == [[[11], [12]], [[21], [22]]]


def test_a_bad_request_does_not_end_batching_for_later_ones(local):
    g = roost.Graph()
    g.output("y", g.input("x", "int32", ["n"]) + 1)
    local.put_graph("g", g, max_batch=2, max_delay=60)
    assert run_together(local, [2**40], [1]) == ["invalid", [2]]
    assert run_together(local, [2], [1]) == [[3], [2]]
    assert local.stats()["graphs"]["g"]["largest_batch"] == 2
