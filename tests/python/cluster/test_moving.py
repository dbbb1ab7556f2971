"""A client moves to another member when its own stops serving."""

import asyncio
import contextlib
from pathlib import Path

import pytest

import roost

from .launched import launched, until


def answering(db):
    """The name of the client's node; `None` while it has none."""
    try:
        return db.nodes()["self"]
    except roost.Error as error:
        if error.kind not in ("unavailable", "timeout"):
            raise
        return None


def test_the_next_call_after_a_kill_goes_to_another_node(cluster):
    cluster.connect("n2").put("w", [7], replicas=3)
    db = cluster.connect("n1")
    cluster.kill("n1")
    assert db.get("w").tolist() == [7]

    # It has learned of a node that came later.
    cluster.up("--nodes", 4, "--only", "n4")
    last = answering(db)
    until(lambda: len(db.nodes()["nodes"]) == 4, "its node knows n4")
    with pytest.raises(roost.Error) as caught:
        db.wait("absent", timeout=1.5)  # The list is refreshed while calls are in flight.
    assert caught.value.kind == "timeout"
    for name in {"n2", "n3"} - {last}:
        cluster.kill(name)
    cluster.kill(last)
    assert answering(db) == "n4"

    cluster.kill("n4")
    assert answering(db) is None
    cluster.restart("n1")
    assert answering(db) == "n1"


def test_a_write_to_a_frozen_node_is_unavailable_and_is_not_sent_again(cluster):
    db = cluster.connect("n1", timeout=60)
    ring = db.create_ring("r", 8, replicas=3)
    cluster.pause("n1")
    with pytest.raises(roost.Error, match="stopped serving") as caught:
        ring.append([1])
    assert caught.value.kind == "unavailable"
    assert answering(db) in ("n2", "n3")
    assert len(ring) == 0

    # Nor does a frozen node at the head of a list hold up a new client.
    assert answering(cluster.connect()) in ("n2", "n3")
    cluster.kill("n1")


def test_a_client_with_short_timeouts_leaves_a_frozen_node_over_tcp():
    with launched(2, "--port", 0) as cluster:
        first = cluster.status()["nodes"][0]
        token = Path(cluster.folder, "token").read_text()
        with roost.connect(
            first["tcp_address"], token=token, ca=cluster.folder / "join/ca.pem"
        ) as db:
            cluster.pause("n1")
            assert until(lambda: answering(db.with_timeout(0.1)), "it has moved") == "n2"


def test_calls_stay_with_their_node_while_no_other_does_better(cluster):
    async def wait_through_an_outage():
        db = cluster.connect("n1").aio
        waiting = asyncio.ensure_future(db.wait("w", timeout=90))
        await db.nodes()
        cluster.kill("etcd")
        await asyncio.to_thread(
            until, lambda: cluster.states()["n1"] == "isolated", "n1 is cut off"
        )
        assert (await db.nodes())["self"] == "n1"
        waiting.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await waiting

    asyncio.run(wait_through_an_outage())
    cluster.restart("etcd")
