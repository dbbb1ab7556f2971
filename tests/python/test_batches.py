"""Batched and padded runs are answered as if they were alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import parser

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


@pytest.mark.parametrize("source", ["tensor", "field", "call", "table", "ring"])
def test_padded_outputs_are_cut_back_whatever_the_graph_reads(local, source):
    words = np.arange(12, dtype="f4").reshape(1, 12)
    g = roost.Graph()
    x = g.input("x", "int64", ["n", "t"])
    if source == "tensor":
        local.put("words", words)
        read = g.key("words")
    elif source == "field":
        local.put("words", {"a": words})
        read = g.key("words")["a"]
    elif source == "call":
        inner = roost.Graph()
        inner.output("w", inner.const(words) + 0)
        local.put_graph("words", inner)
        read = g.call("words")["w"]
    elif source == "table":
        local.create_table("words", 12).upsert([0], words)
        read = g.key("words")["vector"] + g.search("words", words, k=1)[1]
    else:
        local.create_ring("words", capacity=1, row_shape=[12], dtype="float32").append(words)
        read = g.key("words")
    g.output("y", g.op("Gather", read, x, axis=1))
    local.put_graph("g", g, pad={"t": [8]})
    assert local.run("g", {"x": [[3, 5, 7]]})["y"].tolist() == [[[3, 5, 7]]]
    assert local.info("g").outputs["y"]["shape"] == (None, "n", "t")


def test_a_graph_whose_outputs_cannot_be_cut_back_is_not_padded(local):
    g = roost.Graph()
    g.output("y", g.input("x", "int64", ["n", "t"]) + g.key("later"))
    local.put_graph("g", g, pad={"t": [8]})
    local.put("later", np.array(1))
    assert local.run("g", {"x": [[3, 5]]})["y"].tolist() == [[4, 6]]


def test_padded_outputs_are_cut_back_where_an_exporter_made_up_their_axes(local):
    # Its positions end below the sizes that are tried first.
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (int64[n, t] x) => (int64[Addy_dim_0, Addy_dim_1] y)
        <int64[8] positions = {0, 1, 2, 3, 4, 5, 6, 7}, int64[1] zero = {0}> {
            length = Shape<start = 1>(x)
            first = Slice(positions, zero, length)
            y = Add(x, first)
        }""")
    local.put_graph("g", model, pad={"t": [4, 8]})
    assert local.run("g", {"x": [[10, 10, 10]]})["y"].tolist() == [[10, 11, 12]]
