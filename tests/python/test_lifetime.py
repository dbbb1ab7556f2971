"""Threads, forks, closing, and the interpreter's exit."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import roost
from reference import assert_nearest, fails


def test_threads_share_a_client(db):
    table = db.create_table("t", dim=16)

    def work(worker):
        rng = np.random.default_rng(worker)
        ids = np.arange(20) + 100 * worker
        for _ in range(15):
            rows, queries = rng.normal(size=(2, 20, 16)).astype("f4")
            table.upsert(ids, rows)
            assert_nearest(table.search(queries, 3, ids=ids), queries, ids, rows, "l2", 3)
            assert table.delete(ids[:5]) == 5

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(table) == 6 * 15


def test_a_waiting_call_lets_other_threads_run(serve):
    with serve() as (address, process), roost.connect(address) as db:
        go = threading.Event()
        waker = threading.Thread(target=lambda: (go.wait(), process.send_signal(signal.SIGCONT)))
        waker.start()
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        interval = sys.getswitchinterval()
        # The waker can now run only if the call, which waits for it, gives up the GIL.
        sys.setswitchinterval(1000)
        try:
            go.set()
            assert db.list() == []
        finally:
            sys.setswitchinterval(interval)
            waker.join()


def test_calls_keep_no_reference_to_their_arguments(local):
    table = local.create_table("t", dim=2, columns={"seen": int})
    ids, vectors = np.arange(9000), np.ones((9000, 2), np.float32)
    before = sys.getrefcount(ids), sys.getrefcount(vectors)
    table.upsert(ids, vectors, seen=ids)
    with fails("invalid"):
        table.search(vectors, ids=ids, k="many")
    with fails("invalid"):
        table.update(ids, colour=ids)
    local.close()  # A refused request may be let go only after its reply.
    gc.collect()  # The tracebacks held them.
    assert (sys.getrefcount(ids), sys.getrefcount(vectors)) == before


def test_a_table_keeps_its_node_alive():
    table = roost.open(":memory:", devices=["cpu:0"]).create_table("t", dim=1)
    assert table.upsert(1, [1]) == 1


def test_closing_ends_the_calls_of_other_threads(run_with_client):
    run_with_client("""
        import threading
        from concurrent.futures import ThreadPoolExecutor

        table = db.create_table("t", dim=1)
        running = threading.Barrier(4)

        def work():
            running.wait()
            while True:
                table.search([1.0])

        with ThreadPoolExecutor(3) as pool, db:
            workers = [pool.submit(work) for _ in range(3)]
            running.wait()
            table.upsert(1, [1])
        assert [worker.exception().kind for worker in workers] == ["unavailable"] * 3
        db.close()
    """)


def test_a_dead_server_is_unavailable(serve):
    with serve() as (address, process), roost.connect(address) as db:
        db.put("t", [1])
        process.kill()
        process.wait()
        with fails("unavailable"):
            db.get("t")


def test_exit_with_an_open_client(run_with_client):
    run_with_client("""
        import atexit
        atexit.register(lambda: db.put("late", [1]))
        cycle = [db, db.create_table("t", dim=1)]
        cycle.append(cycle)
    """)


def test_exit_with_daemon_threads_in_calls(run_with_client):
    run_with_client("""
        import threading
        import numpy as np

        table = db.create_table("t", dim=64)
        rows = np.random.default_rng(0).normal(size=(2000, 64))
        table.upsert(range(2000), rows)
        running = threading.Barrier(5)

        def work(queries):
            running.wait()
            while True:
                table.search(queries)
                try:
                    db.get("absent")
                except roost.Error as error:
                    assert error.kind == "not_found"

        for queries in (rows[0], rows[:200], rows[::50], rows[:3].tolist()):
            threading.Thread(target=work, args=[queries], daemon=True).start()
        running.wait()
        table.search(rows[:200])
    """)


def test_exit_with_awaited_calls_in_flight(run_with_client):
    run_with_client("""
        import asyncio, threading
        import numpy as np

        running = threading.Event()

        async def work():
            table = await db.aio.create_table("t", dim=64)
            rows = np.random.default_rng(0).normal(size=(2000, 64))
            await table.upsert(range(2000), rows)
            waiting = asyncio.create_task(db.aio.wait("never"))
            while True:
                await asyncio.gather(*(table.search(rows[:count]) for count in (1, 100, 200)))
                running.set()

        threading.Thread(target=asyncio.run, args=[work()], daemon=True).start()
        threading.Thread(target=db.wait, args=["never"], daemon=True).start()
        running.wait()
    """)


def test_a_forked_child_gets_an_error_and_leaves_the_parent_alone(run_with_client):
    run_with_client("""
        import os, sys

        db.put("t", [1])
        if os.fork() == 0:
            try:
                db.get("t")
            except roost.Error as error:
                assert error.kind == "unavailable" and "fork" in str(error)
                db.close()
                del db
                with roost.open(":memory:", devices=["cpu:0"]) as own:
                    own.put("t", [2])
                    assert own.get("t") == [2]
                sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert db.get("t") == [1]
    """)
