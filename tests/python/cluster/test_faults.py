"""Concurrent clients of real processes that are killed, paused and cut off."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .launched import launched, state_in, until
from .traffic import Call, check_linearizable, traffic_on


def test_the_check_knows_a_stale_read_from_a_late_write():
    first, second = Call(0, 1, True, 1), Call(2, 3, True, 2)
    late_read = Call(4, 5, False, 1)
    check_linearizable([first._replace(ended=math.inf), second, late_read])
    check_linearizable([first, second, late_read._replace(began=2.5)])
    for calls in [first, second, late_read], [second, late_read]:
        with pytest.raises(AssertionError):
            check_linearizable(calls)


def test_promises_hold_through_kills_pauses_and_a_lost_etcd(cluster):
    with traffic_on(cluster) as traffic:
        cluster.kill("n1")
        traffic.await_service("n2")
        cluster.restart("n1")
        cluster.wait_until_healthy()

        cluster.pause("n2")
        traffic.await_service("n3")
        cluster.unpause("n2")
        cluster.wait_until_healthy()

        db = cluster.connect("n3")
        cluster.kill("etcd")
        until(lambda: not db.nodes()["is_serving"], "the nodes miss etcd")
        cluster.restart("etcd")
        traffic.await_service("n3")

        for name in cluster.names:
            cluster.kill(name)
        cluster.up()
        cluster.wait_until_healthy()


def test_a_node_is_added_and_another_drained_under_load():
    with launched(2) as cluster, traffic_on(cluster) as traffic:
        cluster.up("--nodes", 3)
        db = cluster.connect("n3")
        db.drain("n1")
        until(lambda: state_in(db, "n1") == "drained", "n1 is drained")
        cluster.stop("n1")
        traffic.await_service("n3")
        cluster.wait_until_repaired()
        for name in db.list():
            assert {tuple(sorted(nodes)) for nodes in db.info(name).copies} == {("n2", "n3")}


def test_promises_hold_through_partitions():
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("unshare, nsenter or ip is not installed")
    apart = ["unshare", "--map-root-user", "--net"]
    trial = "ip link add name left type veth peer name right && ip rule add to 10.0.0.1 blackhole"
    tried = subprocess.run([*apart, "sh", "-c", trial], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"network namespaces cannot be made: {tried.stderr}")
    inner = Path(__file__).with_name("partitions.py")
    subprocess.run([*apart, sys.executable, "-m", "pytest", "-q", inner], check=True)
