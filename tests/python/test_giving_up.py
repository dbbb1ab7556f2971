"""Deadlines and Ctrl-C end a call that waits, and leave its client and its arrays sound."""

import contextlib
import gc
import signal
import socket
import threading
import time
import weakref

import numpy as np
import pytest

import roost
from reference import assert_same, fails


@contextlib.contextmanager
def signalled(handler):
    """SIGINT reaches `handler` a moment into the block."""
    before = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def ctrl_c():
    """The block must end with the interrupt, and with no error of its own before that."""
    with pytest.raises(KeyboardInterrupt) as caught, signalled(signal.default_int_handler):
        yield
    assert caught.value.__context__ is None


def test_a_timeout_belongs_to_a_client_and_its_tables():
    with roost.open(":memory:", devices=["cpu:0"], timeout=0.02) as db:
        with fails("timeout"):
            db.wait("t")
        patient = db.with_timeout(float("inf"))
        writer = threading.Timer(0.1, patient.put, ["t", [1]])
        writer.start()
        assert patient.wait("t") == patient.info("t").version
        writer.join()


def test_a_column_may_be_named_timeout(local):
    table = local.create_table("t", dim=1, columns={"timeout": int}).with_timeout(60)
    table.upsert([1], [[1]], timeout=0)
    assert table.get(1)["timeout"] == [0]


def test_calls_to_a_frozen_server_time_out(frozen, tmp_path):
    db, thaw = frozen
    hasty = db.with_timeout(0.05)
    for call in (hasty.list, lambda: hasty.put("t", [1]), lambda: hasty.backup(tmp_path / "copy")):
        with fails("timeout"):
            call()
    thaw()
    table = db.create_table("rows", dim=1)
    assert (len(table), list(tmp_path.iterdir())) == (0, [])


def test_ctrl_c_ends_a_wait(db):
    with ctrl_c():
        db.wait("t", 30)
    assert db.put("t", [1]) == db.wait("t")


def test_ctrl_c_ends_calls_to_a_frozen_server(frozen, tmp_path):
    db, thaw = frozen
    for call in (db.stats, lambda: db.backup(tmp_path / "copy")):
        with ctrl_c():
            call()
    thaw()
    assert (db.list(), list(tmp_path.iterdir())) == ([], [])


def test_connecting_to_a_silent_port_can_be_given_up(token):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with fails("timeout"):
            roost.connect(address, token=token, timeout=0.05)
        with ctrl_c():
            roost.connect(address, token=token)


def test_an_interrupted_upload_is_whole_or_absent(frozen):
    db, thaw = frozen
    with ctrl_c():
        db.put("t", np.arange(5_000_000))
    gc.collect()
    thaw()
    if db.list():
        assert_same(db.get("t"), np.arange(5_000_000))


def test_an_interrupted_search_keeps_its_queries_until_it_ends(local, rng):
    table = local.create_table("t", dim=256)
    table.upsert(range(20_000), np.ones((20_000, 256), "f4"))  # Equal rows defeat all pruning.
    queries = rng.normal(size=(3000, 256)).astype("f4")
    alive = weakref.ref(queries)
    gc.collect()  # A dead client of another test would look for arrays to release.
    with ctrl_c():
        table.search(queries)
    del queries
    gc.collect()
    assert alive() is not None
    assert table.search(np.ones(256), k=1).ids == [[0]]
    deadline = time.monotonic() + 60
    while alive() is not None:
        assert time.monotonic() < deadline
        local.list()


def test_a_handler_that_returns_does_not_end_the_call(db):
    with signalled(lambda *_: db.put("t", [1])):
        assert db.wait("t", 60) == db.info("t").version


def test_a_handler_may_close_the_client(run_with_client):
    run_with_client("""
        import signal

        signal.signal(signal.SIGALRM, lambda *_: db.close())
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            db.wait("never")
        except roost.Error as error:
            kind = error.kind
        assert kind == "unavailable"
    """)
