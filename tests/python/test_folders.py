"""Data folders and backups, as Python names them."""

import asyncio
import os

import numpy as np
import pytest

import roost
from reference import assert_same, fails


def test_a_folder_keeps_what_is_durable(tmp_path):
    folder = tmp_path / os.fsdecode(b"data \xff")
    with roost.open(folder, devices=["cpu:0"]) as db:
        version = db.put("kept", {"a": [1, 2]})
        db.put("lost", [1], durable=False)
        db.create_table("kept rows", dim=1).upsert([4], [[2]])
        db.create_table("lost rows", dim=1, durable=False).upsert([4], [[2]])
        assert [db.info(name).durable for name in db.list()] == [True, True, False, False]
        assert db.stats()["commits"] >= 3
    with roost.open(os.fsencode(folder), devices=["cpu:0"]) as db:
        assert db.list() == ["kept", "kept rows"]
        assert db.get_with_version("kept", field="a", rows=slice(1, 2)) == ([2], version)
        assert db.table("kept rows").get(4).vectors == [[2]]


@pytest.mark.parametrize("awaited", [False, True])
def test_a_backup_opens_as_a_node(db, rng, tmp_path, awaited):
    values = rng.normal(size=(3000, 64)).astype("f4")
    db.put("t", values)
    db.create_table("rows", dim=64).upsert(range(3000), values)
    folder = tmp_path / "copy"
    written = asyncio.run(db.aio.backup(folder)) if awaited else db.backup(folder)
    assert written == sum(file.stat().st_size for file in folder.iterdir())
    with fails("conflict", "copy"):
        db.backup(folder)
    with roost.open(folder, devices=["cpu:0"]) as copy:
        assert_same(copy.get("t"), values)
        assert_same(copy.table("rows").get(np.arange(3000)).vectors, values)


def test_a_cancelled_backup_leaves_nothing(frozen, tmp_path):
    db, _ = frozen
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(db.aio.backup(tmp_path / "copy"), 0.1))
    assert list(tmp_path.iterdir()) == []
