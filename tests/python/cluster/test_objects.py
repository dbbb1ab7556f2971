"""Where objects go in a cluster, and that every node gives the same answers."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost

from .launched import until


@contextlib.contextmanager
def refused(kind, cause):
    with pytest.raises(roost.Error, match=cause) as caught:
        yield
    assert caught.value.kind == kind


@pytest.fixture
def clients(shared_cluster):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(roost.connect(at)) for at in shared_cluster.addresses.values()]


def test_a_write_is_seen_at_once_through_every_node(clients):
    versions = []
    for step in range(30):
        writer = clients[step % 3]
        versions.append(writer.put("w", np.full((3, 2), step), shards=1 + step % 3))
        for reader in clients:
            assert reader.get("w").tolist() == [[step] * 2] * 3
        if step % 7 == 0:
            writer.delete("w")
            assert [reader.list() for reader in clients] == [[]] * 3
    assert versions == sorted(set(versions))


def test_of_writers_with_one_version_on_different_nodes_one_succeeds(clients):
    def tries(db, version):
        try:
            return db.put("w", [1], if_version=version)
        except roost.Error as error:
            return error.kind

    version = 0
    with ThreadPoolExecutor(6) as pool:
        for _ in range(10):
            outcomes = list(pool.map(tries, clients * 2, [version] * 6))
            assert outcomes.count("conflict") == 5
            version = clients[0].info("w").version
            assert version in outcomes


def test_a_wait_on_one_node_sees_a_put_on_another(clients):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(clients[0].wait, "late", timeout=60)
        assert clients[2].put("late", [1], ttl=0.5) == waiting.result()
    until(lambda: clients[1].list() == [], "it has expired")
    until(lambda: not any(node["copies"] for node in clients[1].nodes()["nodes"]), "it has gone")


def test_copies_go_where_they_are_asked_to(clients):
    db = clients[1]
    db.put("default", [1])
    db.put("three", [1], replicas=3)
    db.put("named", [1], device="n3/cpu:0")
    db.put("here", [1], device="cpu:0", replicas=1)
    copies = {name: db.info(name).copies[0] for name in db.list()}
    assert (len(set(copies["default"])), sorted(copies["three"])) == (2, ["n1", "n2", "n3"])
    assert (copies["named"][0], copies["here"]) == ("n3", ["n2"])
    clients[0].put("named", [2])
    assert db.info("named").devices == ["n3/cpu:0"]
    db.create_table("t", dim=1, shards=3)
    assert sorted(nodes[0] for nodes in db.info("t").copies) == ["n1", "n2", "n3"]

    with refused("unsupported", "only 3 of the nodes"):
        db.put("w", [1], replicas=4)
    with refused("invalid", "replicas is 0"):
        db.create_table("u", dim=1, replicas=0)
    with refused("invalid", "no device .n9/cpu:0.; it has n1/cpu:0, n2/cpu:0, n3/cpu:0"):
        db.put("w", [1], device="n9/cpu:0")
    with refused("invalid", "a device cannot be named"):
        db.put("w", [1, 2], device="n1", shards=2)
    with refused("conflict", "replicas=2, not 3"):
        db.create_table("t", dim=1, shards=3, replicas=3, exist_ok=True)


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_shards_give_the_bits_of_one_node(clients, local, rng, metric):
    ids = rng.permutation(5000) - 100
    vectors = rng.standard_normal((5000, 40), dtype=np.float32)
    vectors[1000:1100] = vectors[0]
    tags = [f"t{i % 7}" for i in range(5000)]
    spec = {"dim": 40, "metric": metric, "columns": {"tag": "string"}}
    tables = [local.create_table("t", **spec), clients[0].create_table("t", shards=5, **spec)]
    for table in tables:
        table.upsert(ids, vectors, tag=tags)
        assert table.delete(where=table["tag"] == "t3") == tags.count("t3")
    alone = tables[0]
    for table in (db.table("t") for db in clients):
        for options in {}, {"ids": ids[::3]}, {"where": alone["tag"] != "t1", "k": 150}:
            found, expected = (
                t.search(vectors[:6], columns=["tag"], **options) for t in (table, alone)
            )
            np.testing.assert_array_equal(found.ids, expected.ids)
            np.testing.assert_array_equal(found.distances, expected.distances)
            np.testing.assert_array_equal(found["tag"], expected["tag"])
        for chosen in None, ids[40::-1]:
            found, expected = (t.distances(vectors[:2], ids=chosen) for t in (table, alone))
            np.testing.assert_array_equal(found[0], expected[0])
            np.testing.assert_array_equal(found[1], expected[1])
        np.testing.assert_array_equal(table.get(ids[[2, 0, 2]]).vectors, vectors[[2, 0, 2]])


def test_a_write_that_one_shard_refuses_changes_none(clients):
    table = clients[0].create_table("t", dim=1, shards=3, columns={"seen": "int64"})
    table.upsert(range(30), np.ones((30, 1)), seen=0)
    with refused("not_found", '"t".* 77'):
        table.update([*range(30), 77], seen=1)
    with refused("invalid", "id 77 is new"):
        table.upsert([*range(30), 77], np.zeros((31, 1)))
    rows = clients[1].table("t").get(range(30))
    assert (rows.vectors.tolist(), rows["seen"].tolist()) == ([[1]] * 30, [0] * 30)
    assert table.update(range(30), seen=2) == 30


def test_calls_in_flight_on_one_connection_keep_their_order(shared_cluster):
    async def pipeline(db):
        table = await db.create_table("t", dim=1, shards=3)
        calls = []
        for step in range(20):
            calls += [db.put("w", [step]), db.get("w")]
            calls += [table.upsert(range(9), np.full((9, 1), step)), table.get(range(9))]
        return await asyncio.gather(*calls)

    with roost.connect(shared_cluster.addresses["n1"]) as db:
        answers = asyncio.run(pipeline(db.aio))
    assert [int(value[0]) for value in answers[1::4]] == list(range(20))
    assert [set(rows.vectors.ravel()) for rows in answers[3::4]] == [{step} for step in range(20)]


def test_memory_is_shared_and_a_copy_is_never_left_out_for_lack_of_it(launch, rng):
    with launch(3, "--device-memory", "64MiB") as cluster:
        db = cluster.connect("n1")
        large = rng.integers(0, 255, (70, 1 << 20), dtype=np.uint8)
        with refused("exhausted", "on node"):
            db.put("large", large, place="device")
        db.put("large", large, place="device", shards=3, replicas=1)
        np.testing.assert_array_equal(db.get("large"), large)
        np.testing.assert_array_equal(db.get("large", rows=slice(60, 3, -9)), large[60:3:-9])
        db.put("one", large[:25], place="device", replicas=1)
        db.put("two", large[:25], place="device", replicas=1)
        assert db.info("one").copies != db.info("two").copies
        with refused("exhausted", "on node"):
            db.put("three", large[:25], place="device")
        for name in db.list():
            db.delete(name)
        until(lambda: all(d["used_bytes"] < 1 << 20 for d in db.stats()["devices"]), "it is free")


def test_a_restart_keeps_what_is_durable_and_frees_the_other_names(cluster):
    db = cluster.connect()
    version = db.put("kept", [1])
    db.put("lost", [2], durable=False)
    db.create_table("fleeting", dim=1, durable=False).upsert([1], [[1]])
    db.create_ring("ring", capacity=2).append([1, 2, 3])
    cluster.down()
    cluster.up()
    db = cluster.connect()
    until(lambda: db.list() == ["kept", "ring"], "the other names are free")
    cluster.wait_until_repaired()
    assert (db.info("kept").version, db.get("ring").tolist()) == (version, [2, 3])


def test_an_embedded_member_holds_copies_and_its_folder_opens_only_as_one(cluster, tmp_path):
    options = {"devices": ["cpu:0"], "join": cluster.folder}
    with roost.open(tmp_path / "member", name="app", **options) as member:
        member.put("w", [1, 2], device="cpu:0", replicas=1)
        assert cluster.connect("n1").get("w").tolist() == [1, 2]
    with refused("unavailable", '"w".* app'):
        cluster.connect("n1").get("w")
    with refused("conflict", "open it with `join`"):
        roost.open(tmp_path / "member", devices=["cpu:0"])
    with refused("conflict", "belongs to node .app."):
        roost.open(tmp_path / "member", name="other", **options)
    with refused("conflict", "roost forget app"):
        roost.open(tmp_path / "new", name="app", **options)
    with roost.open(tmp_path / "member", **options) as member:
        assert member.get("w").tolist() == [1, 2]

    with roost.open(tmp_path / "lone", devices=["cpu:0"]) as lone:
        lone.put("mine", [1])
    with refused("conflict", "roost restore"):
        roost.open(tmp_path / "lone", **options)


def test_durable_data_stays_off_a_member_without_a_disk(cluster):
    with roost.open(":memory:", devices=["cpu:0"], join=cluster.folder, name="app") as member:
        member.create_table("t", dim=1, shards=8).upsert(range(40), np.ones((40, 1)))
        assert "app" not in {node for nodes in member.info("t").copies for node in nodes}
        member.put("fleeting", [1], device="app", replicas=1)
        assert not member.info("fleeting").durable
    db = cluster.connect("n1")
    until(lambda: db.list() == ["t"], "what only that member held has gone")
    assert [node["name"] for node in db.nodes()["nodes"]] == ["n1", "n2", "n3"]


def test_the_copies_on_a_failed_device_are_made_again_elsewhere(launch):
    with launch(3, devices="deferred:0") as cluster:
        db = cluster.connect("n2")
        db.put("w", [1], device="n1")
        db.create_ring("r", capacity=2, device="n1").append([1, 2])
        with refused("unavailable", "n1|fail"):
            db.put("x", np.frombuffer(b"fail this device", np.uint8), device="n1", replicas=1)

        def have_moved():
            return all(sorted(db.info(name).copies[0]) == ["n2", "n3"] for name in ("w", "r"))

        until(have_moved, "the copies have moved")
        assert (db.get("w").tolist(), db.get("r").tolist()) == ([1], [1, 2])


def test_an_object_is_replaced_after_its_device_has_gone(launch):
    with launch(2, devices="cpu:0,cpu:1") as cluster:
        cluster.connect().put("w", [1], device="n2/cpu:1")
        cluster.down()
        cluster.up("--devices", "cpu:0")
        db = cluster.connect("n1")
        db.put("w", [2])
        assert (db.get("w").tolist(), db.info("w").devices) == ([2], ["n2/cpu:0"])


def test_an_object_is_replaced_just_after_its_node_has_died(cluster):
    db = cluster.connect("n1")
    db.put("w", [1], device="n2")
    cluster.kill("n2")
    db.put("w", [2])
    assert (db.get("w").tolist(), sorted(db.info("w").copies[0])) == ([2], ["n1", "n3"])
