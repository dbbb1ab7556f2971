"""A cluster of three hosts, each a network namespace. `test_faults.py` runs this in a fourth, which
routes between them and holds the clients."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from .launched import running, unstarted, until
from .traffic import traffic_on

ADDRESSES = {f"n{number}": f"10.0.{number}.2" for number in (1, 2, 3)}


def ip(*commands, inside=None):
    enter = ["nsenter", "--net", f"--target={inside}"] if inside else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def host(link, address):
    """Gives a process in its namespace."""
    router = address.removesuffix("2") + "1"
    with running("unshare", "--net", "cat", stdin=subprocess.PIPE) as holder:
        own = os.readlink("/proc/self/ns/net")
        until(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != own, "the namespace is made")
        ip(
            f"link add name {link} type veth peer name wire netns {holder.pid}",
            f"address add {router}/24 dev {link}",
            f"link set {link} up",
        )
        ip(
            "link set lo up",
            f"address add {address}/24 dev wire",
            "link set wire up",
            f"route add default via {router}",
            inside=holder.pid,
        )
        yield holder.pid


@pytest.fixture
def routed_cluster(tmp_path):
    links = subprocess.check_output(["ip", "-oneline", "link", "show", "up"])
    assert not links, "this must run in a new network namespace"
    ip("link set lo up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(host(*each)) for each in ADDRESSES.items()]
        # A host's name is that process, and the way to it is `nsenter` in the place of `ssh`.
        ssh = tmp_path / "ssh"
        ssh.write_text(
            '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\n'
            'exec nsenter --net --target="$2" sh -c "$3"\n'
        )
        ssh.chmod(0o700)
        hosts = [
            f'{{name = "{pid}", address = "{address}"}}'
            for pid, address in zip(pids, ADDRESSES.values(), strict=True)
        ]
        (tmp_path / "hosts.toml").write_text(f"""
            launcher = "ssh"
            data = "{tmp_path}/data"
            devices = ["cpu:0"]
            hosts = [{", ".join(hosts)}]
        """)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        cluster = stack.enter_context(unstarted(environment=environment))
        cluster.up(tmp_path / "hosts.toml")
        yield cluster


@contextlib.contextmanager
def cut(*pairs):
    """What the first of each pair sends to the second is dropped without a word."""
    rules = [f"from {ADDRESSES[one]} to {ADDRESSES[other]} blackhole" for one, other in pairs]
    ip(*(f"rule add {rule}" for rule in rules))
    try:
        yield
    finally:
        ip(*(f"rule delete {rule}" for rule in rules))


def test_partitions(routed_cluster):
    cluster = routed_cluster
    with traffic_on(cluster) as traffic:
        # Its clients still reach it, and its member of etcd is in the minority.
        with cut(("n1", "n2"), ("n2", "n1"), ("n1", "n3"), ("n3", "n1")):
            traffic.await_service("n2")
        cluster.wait_until_healthy()

        # Both keep their leases by way of the third, which can use them both.
        with cut(("n2", "n3")):
            traffic.await_service("n1")
        cluster.wait_until_healthy()
