"""The awaitable forms give the same answers, and behave as asyncio expects."""

import asyncio
import gc
import inspect
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import roost
from reference import assert_nearest, assert_same, fails


@pytest.mark.parametrize(
    ("blocking", "awaitable"), [(roost.Client, roost.AsyncClient), (roost.Table, roost.AsyncTable)]
)
def test_every_call_has_an_awaitable_form(blocking, awaitable):
    for name, method in inspect.getmembers(blocking, inspect.isfunction):
        if not name.startswith("_"):
            twin = getattr(awaitable, name)
            assert inspect.signature(twin).parameters == inspect.signature(method).parameters


def test_each_call_answers_as_its_blocking_form(db, rng):
    rows, queries = rng.normal(size=(2, 30, 8)).astype("f4")

    async def main(aio):
        version = await aio.put("w", {"a": rows}, ttl=100)
        assert await aio.wait("w") == (await aio.info("w")).version == version
        assert_same((await aio.get("w"))["a"], rows)
        assert (await aio.get_with_version("w", field="a", device="cpu"))[1] == version

        table = await aio.create_table("t", 8, columns={"self": int})
        assert await table.upsert(range(30), rows, self=0) == 30
        assert await table.update([1, 2], self=5) == 2
        assert await table.delete(table["self"] > 0) == 2
        assert await (await aio.table("t")).count() == (await table.info()).rows == 28
        ids = np.delete(np.arange(30), [1, 2])
        assert_same((await table.get(ids)).vectors, rows[ids])
        assert_nearest(await table.search(queries, 3), queries, ids, rows[ids], "l2", 3)
        assert_same((await table.distances(queries))[1], db.table("t").distances(queries)[1])

        assert await aio.delete("w") is None
        assert await aio.list() == ["t"]
        assert (await aio.stats()).keys() == db.stats().keys()

    asyncio.run(main(db.aio))


def test_gathered_calls_get_their_own_answers_and_errors(db, rng):
    rows = rng.normal(size=(300, 8))
    table = db.create_table("t", dim=8)
    table.upsert(range(300), rows)

    async def main():
        threads = threading.active_count()
        calls = [table.aio.search(row, k=1) for row in rows]
        calls += [db.aio.get("absent"), db.aio.get(5), table.aio.search([[1], [2, 3]])]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        assert threading.active_count() == threads
        return answers

    answers = asyncio.run(main())
    assert [hits.ids[0][0] for hits in answers[:300]] == list(range(300))
    assert [error.kind for error in answers[300:]] == ["not_found", "invalid", "invalid"]


def test_gathered_writes_to_one_name_keep_their_order(db):
    async def main():
        return await asyncio.gather(*(db.aio.put("t", number) for number in range(100)))

    versions = asyncio.run(main())
    assert versions == sorted(set(versions))
    assert db.get("t") == 99


@pytest.mark.parametrize("count", [3, 100_000])
def test_inputs_mean_their_values_at_the_call(db, count):
    table = db.create_table("t", dim=1, columns={"seen": int, "tag": str})
    values, tags = np.arange(count), ["a"] * count
    fields = {"a": values}
    calls = [
        db.aio.put("tuple", fields),
        table.aio.upsert(values, values.reshape(-1, 1), seen=values, tag=tags),
    ]
    values[:], tags[-1], fields["b"] = -1, "b", values
    for call in calls:
        asyncio.run(call)

    expected = np.arange(count)
    (stored,) = db.get("tuple").values()
    rows = table.get(expected)
    for actual in (stored, rows["seen"], rows.vectors[:, 0].astype(int)):
        assert_same(actual, expected)
    assert rows["tag"][-1] == "a"


def test_a_wait_leaves_the_loop_free_and_can_be_cancelled(db):
    async def main():
        kept, cancelled = (asyncio.create_task(db.aio.wait("t")) for _ in range(2))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(db.aio.wait("t"), 0.02)
        with fails("timeout"):
            await db.aio.with_timeout(0.02).wait("t")
        cancelled.cancel()
        assert await db.aio.put("t", [1]) == await kept
        assert cancelled.cancelled()

    asyncio.run(main(), debug=True)


def test_a_long_wait_outlasts_the_requests_it_is_made_of(local, monkeypatch):
    monkeypatch.setattr("roost._aio._WAIT_SECONDS", 0.005)

    async def main():
        with fails("timeout"):
            await local.aio.wait("t", 0.02)
        asyncio.get_running_loop().call_later(0.05, local.put, "t", [1])
        return await local.aio.wait("t", 60)

    assert asyncio.run(main()) == local.info("t").version


def test_an_awaited_call_has_a_deadline(frozen):
    db, thaw = frozen
    with fails("timeout"):
        asyncio.run(db.with_timeout(0.05).aio.list())
    thaw()
    assert asyncio.run(db.aio.list()) == []


def test_loops_on_several_threads_share_a_client(db):
    aio = db.aio

    async def main(name):
        for number in range(30):
            await aio.put(name, [number])
            assert await asyncio.gather(aio.get(name), aio.get(name)) == [[number]] * 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: asyncio.run(main(name)), "abcd"))


def test_a_loop_may_close_before_its_replies(db):
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # It would report the pending task.
    task = loop.create_task(db.aio.wait("t"))
    loop.run_until_complete(db.aio.list())
    assert not task.done()
    loop.close()
    alive = weakref.ref(loop)
    del loop, task
    gc.collect()
    assert alive() is None
    assert db.put("t", [1]) == asyncio.run(db.aio.wait("t"))


def test_finished_loops_leave_no_descriptors(local):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        asyncio.run(local.aio.list())
    assert len(os.listdir("/proc/self/fd")) <= before + 2


def test_closing_ends_the_awaited_calls(local):
    async def main():
        async with local.aio as aio:
            waiting = asyncio.create_task(aio.wait("never"))
            await aio.list()
        for call in (waiting, aio.list()):
            with fails("unavailable"):
                await call

    asyncio.run(main())
