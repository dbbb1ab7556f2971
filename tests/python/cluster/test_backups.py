"""A cluster's backup opens as a lone node's, and goes back into a cluster."""

import threading

import numpy as np
import pytest

import roost


def fill(db, rng):
    """One object of each kind, and what each should read as."""
    vectors = rng.standard_normal((3000, 300), dtype=np.float32)
    table = db.create_table("t", dim=300, shards=4, columns={"tag": "string", "seen": "int32"})
    table.upsert(range(3000), vectors, tag=[f"r{i}" for i in range(3000)], seen=np.arange(3000))
    table.delete(where=table["seen"] < 10)
    db.create_table("fleeting", dim=2, durable=False).upsert([4], [[1, 2]])
    db.create_ring("ring", capacity=5, row_shape=[2]).append(np.arange(14).reshape(7, 2))
    split = rng.standard_normal((1001, 700), dtype=np.float32)
    db.put("split", split, shards=3, replicas=1)
    db.put("pair", {"a": np.arange(3), "b": np.ones((2, 0))}, place="host", ttl=1000)
    db.put("sparse", roost.Sparse([[0, 1]], [2.5], [2, 3]))
    inner = roost.Graph()
    inner.output("y", inner.input("x", "float32", ["n", 300]) @ inner.const(vectors[:300]))
    db.put_graph("zinner", inner)
    outer = roost.Graph()
    y = outer.call("zinner", x=outer.input("x", "float32", ["n", 300]))["y"]
    outer.output("plus", y + 1)
    outer.output("minus", y - 1)
    db.put_graph("outer", outer, max_batch=7)
    db.run("outer", {"x": vectors[:2]}, persist={"plus": "plus", "minus": "minus"})

    def check(copy):
        assert copy.list() == db.list()
        rows = copy.table("t").get(range(10, 3000))
        np.testing.assert_array_equal(rows.vectors, vectors[10:])
        assert list(rows["tag"]) == [f"r{i}" for i in range(10, 3000)]
        assert (len(copy.table("t")), len(copy.info("t").devices)) == (2990, 4)
        assert copy.table("fleeting").get([4]).vectors.tolist() == [[1, 2]]
        np.testing.assert_array_equal(copy.get("ring"), np.arange(4, 14).reshape(5, 2))
        np.testing.assert_array_equal(copy.get("split"), split)
        assert len(copy.info("split").devices) == 3
        assert copy.get("pair")["a"].tolist() == [0, 1, 2]
        assert 0 < copy.info("pair").ttl_seconds <= 1000
        assert copy.get("sparse").values.tolist() == [2.5]
        out = copy.run("outer", {"x": vectors[:2]})
        product = vectors[:2].astype(np.float64) @ vectors[:300]
        for name, expected in {"plus": product + 1, "minus": product - 1}.items():
            np.testing.assert_allclose(out[name], expected, atol=1e-3)
            np.testing.assert_allclose(copy.get(name), expected, atol=1e-3)

    return check


def test_a_backup_opens_alone_and_restores_into_a_cluster(shared_cluster, launch, rng, tmp_path):
    db = shared_cluster.connect()
    check = fill(db, rng)
    db.backup(tmp_path / "copy")
    with launch(2) as other:
        copy = other.connect()
        assert copy.restore(tmp_path / "copy") == len(db.list())
        check(copy)
        assert [len(nodes) for nodes in copy.info("t").copies] == [2] * 4
        assert copy.info("split").replicas == 1
    assert [file.name for file in (tmp_path / "copy").iterdir()] == ["backup.roost"]
    with roost.open(tmp_path / "copy", devices=["cpu:0"]) as alone:
        check(alone)
        assert alone.info("split").version == db.info("split").version


def test_a_lone_nodes_folder_moves_into_a_cluster(shared_cluster, tmp_path):
    with roost.open(tmp_path / "lone", devices=["cpu:0"]) as lone:
        lone.put("a", [1, 2])
        lone.put("w", [3])
    db = shared_cluster.connect()
    db.put("w", [7])
    with pytest.raises(roost.Error, match='named "w" already') as refused:
        db.restore(tmp_path / "lone")
    assert (refused.value.kind, db.list(), db.get("w").tolist()) == ("conflict", ["w"], [7])
    db.delete("w")
    assert db.restore(tmp_path / "lone") == 2
    assert (db.get("a").tolist(), db.get("w").tolist()) == ([1, 2], [3])


def test_a_restore_that_fails_leaves_nothing(tmp_path):
    with roost.open(tmp_path / "lone", devices=["cpu:0"]) as lone:
        lone.put("a", [1, 2])
        lone.put("large", np.zeros(8 << 20, np.uint8), place="host")
    with roost.open(":memory:", devices=["cpu:0"], host_memory=1 << 20) as small:
        with pytest.raises(roost.Error) as refused:
            small.restore(tmp_path / "lone")
        assert (refused.value.kind, small.list()) == ("exhausted", [])
        with pytest.raises(roost.Error, match="neither a backup nor a data folder"):
            small.restore(tmp_path)


def test_a_backup_under_writes_holds_whole_ones(shared_cluster, tmp_path):
    db = shared_cluster.connect()
    table = db.create_table("t", dim=256)
    stop = threading.Event()

    def write(step):
        table.upsert(range(4000), np.full((4000, 256), step, np.float32))
        db.put("split", np.full((300, 1000), step), shards=3)

    def keep_writing():
        step = 0
        while not stop.is_set():
            write(step := step + 1)

    write(0)
    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        for number in range(3):
            db.backup(tmp_path / str(number))
    finally:
        stop.set()
        writer.join()
    for number in range(3):
        with roost.open(tmp_path / str(number), devices=["cpu:0"]) as alone:
            assert len(np.unique(alone.table("t").get(range(4000)).vectors)) == 1
            assert len(np.unique(alone.get("split"))) == 1


def test_a_backup_needs_one_copy_of_everything(cluster, tmp_path):
    db = cluster.connect("n1")
    db.create_table("t", dim=1, shards=3).upsert(range(30), np.arange(30.0)[:, None])
    db.put("only", [1], device="n3", replicas=1)
    cluster.kill("n3")
    with pytest.raises(roost.Error, match=r'"only".*n3') as refused:
        db.backup(tmp_path / "copy")
    assert refused.value.kind == "unavailable"
    db.delete("only")
    db.backup(tmp_path / "copy")
    with roost.open(tmp_path / "copy", devices=["cpu:0"]) as alone:
        assert len(alone.table("t")) == 30
