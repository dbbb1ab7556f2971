"""`roost put`, `load` and `ls` with shards and copies."""

import numpy as np

from .launched import refused


def test_shards_and_replicas_are_made_and_shown(shared_cluster, tmp_path):
    cluster, file = shared_cluster, tmp_path / "x.npz"
    vectors = np.random.default_rng(0).standard_normal((90, 4), np.float32)
    np.savez(file, x=vectors)
    cluster.command("put", "w", f"{file}:x", "--shards", 3, "--replicas", 1)
    cluster.command("put", "m", file)
    cluster.command("load", "t", file, "--shards", 2, "--replicas", 3)
    objects = cluster.command("ls")["objects"]
    copies = {each["name"]: list(map(len, each["copies"])) for each in objects}
    assert copies == {"w": [1, 1, 1], "m": [2], "t": [3, 3]}
    assert "3/3 n1,n2,n3 (2 shards)" in cluster.run("ls", "t").stdout
    refused(cluster, "conflict", "--replicas 3", "load", "t", file, "--replicas", 2)
    assert cluster.command("load", "t", file)["first_id"] == 90

    db = cluster.connect()
    np.testing.assert_array_equal(db.get("w"), vectors)
    np.testing.assert_array_equal(db.table("t").get(range(180)).vectors, np.tile(vectors, (2, 1)))
