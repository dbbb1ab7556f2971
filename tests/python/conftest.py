"""Fixtures: a node on each test device, embedded or behind a socket.

The package is found through PYTHONPATH, and the `roost` program through PATH.
"""

import contextlib
import os
import select
import subprocess
import tempfile

import numpy as np
import pytest

import roost

DEVICES = os.environ.get("ROOST_TEST_DEVICES", "cpu:0,deferred:0,cuda:0").split(",")


@contextlib.contextmanager
def serving(devices="cpu:0"):
    """Runs `roost serve` on a socket of its own, and gives its address and its process."""
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="roost-") as folder:
        path = os.path.join(folder, "roost.sock")
        command = ["roost", "serve", "--data", ":memory:", "--socket", path, "--devices", devices]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert select.select([process.stdout], [], [], 60)[0], "the server did not start"
                assert f"unix:{path}" in process.stdout.readline()
                yield f"unix:{path}", process
            finally:
                process.terminate()
                try:
                    process.wait(timeout=30)
                finally:
                    process.kill()


@contextlib.contextmanager
def emptied_after(client):
    yield client
    for name in client.list():
        client.delete(name)


@pytest.fixture(scope="session")
def present_devices():
    """A device that ROOST_TEST_DEVICES names must work; otherwise a GPU may be absent."""
    if "ROOST_TEST_DEVICES" in os.environ:
        return DEVICES
    with roost.open(":memory:") as default:
        found = [device["name"] for device in default.stats()["devices"]]
    return [name for name in DEVICES if name in found or not name.startswith("cuda")]


@pytest.fixture(scope="session")
def main_device(present_devices):
    """The GPU if one is tested, else the first test device."""
    return next((name for name in present_devices if name.startswith("cuda")), present_devices[0])


@pytest.fixture(scope="session")
def server(main_device):
    """The address of a server that the tests share."""
    with serving(main_device) as (address, _):
        yield address


@pytest.fixture
def serve():
    """For a server of the test's own: `with serve("cpu:0,cpu:1") as (address, process)`."""
    return serving


@pytest.fixture(scope="session", params=[*DEVICES, "socket"])
def node(request, present_devices):
    """Shared between tests, because a GPU is slow to open."""
    if request.param == "socket":
        client = roost.connect(request.getfixturevalue("server"))
    elif request.param in present_devices:
        client = roost.open(":memory:", devices=[request.param])
    else:
        pytest.skip("no GPU")
    with client:
        yield client


@pytest.fixture
def db(node):
    """A client of an empty node: embedded on each test device, then over a socket."""
    with emptied_after(node):
        yield node


@pytest.fixture
def remote(server):
    """A client of `server`, which is emptied afterwards."""
    with roost.connect(server) as client, emptied_after(client):
        yield client


@pytest.fixture
def local():
    """A new embedded CPU node, for what does not depend on the device."""
    with roost.open(":memory:", devices=["cpu:0"]) as client:
        yield client


@pytest.fixture
def rng():
    return np.random.default_rng(2027)
