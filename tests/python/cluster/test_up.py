"""`roost up`, `status` and `down` on one machine, and the commands that change its members."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import roost

from .launched import is_running, launched, refused, state_in, unstarted, until

DEGRADED, UNAVAILABLE = 11, 9


def options_of(pid):
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return dict(word[2:].split("=", 1) for word in words if word.startswith("--"))


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def processes_in(folder):
    """Those whose command line names the folder, whatever the launcher believes."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in entry.read_bytes():
                found.append(int(entry.parent.name))
    return found


def etcd_address(cluster):
    return "127.0.0.1", int(cluster.status()["etcd"][0]["address"].rpartition(":")[2])


def test_status_gives_addresses_that_connect_takes(shared_cluster):
    status = shared_cluster.command("status")
    assert (status["health"], status["degraded"], status["unavailable"]) == ("healthy", 0, 0)
    assert [node["name"] for node in status["nodes"]] == ["n1", "n2", "n3"]
    for node in status["nodes"]:
        with roost.connect(node["address"]) as db:
            view = db.nodes()
            assert (view["cluster"], view["self"]) == (status["cluster"], node["name"])
            assert node["pid"] in [each["pid"] for each in view["nodes"]]
            db.put(node["name"], [1])
    assert [each["name"] for each in shared_cluster.command("ls")["objects"]] == ["n1", "n2", "n3"]
    assert "the cluster is healthy" in shared_cluster.run("status").stdout


def test_nobody_else_can_read_the_folder(shared_cluster):
    for path in shared_cluster.folder, *shared_cluster.folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert not list((shared_cluster.folder / "join").glob("ca.key"))


@pytest.mark.parametrize("side", ["client", "peer"])
def test_etcd_answers_only_the_holder_of_a_certificate(shared_cluster, side):
    join = shared_cluster.folder / "join"
    url = options_of(shared_cluster.pids["etcd"])[f"listen-{side}-urls"]
    assert url.startswith("https://127.0.0.1:")

    def ask(context):
        with (
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 30) as plain,
            context.wrap_socket(plain, server_hostname="127.0.0.1") as secure,
        ):
            secure.sendall(b"GET /version HTTP/1.0\r\n\r\n")
            return secure.recv(4096)

    context = ssl.create_default_context(cafile=join / "ca.pem")
    with contextlib.suppress(ssl.SSLError, ConnectionError):
        assert ask(context) == b""
    context.load_cert_chain(join / "member.pem", join / "member.key")
    assert b" 200 " in ask(context)


def test_a_picked_port_is_kept_and_a_chosen_one_must_be_free():
    with launched(1, "--http-port", 0) as cluster:
        (node,) = cluster.status()["nodes"]
        cluster.down()
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            for option in "--port", "--http-port", "--peer-port", "--etcd-port":
                refused(cluster, "conflict", f"needs port {port}", "up", option, port)
        assert cluster.up()["nodes"][0]["http_address"] == node["http_address"]


def test_the_machine_is_divided_and_etcd_ignores_the_environment():
    environment = os.environ | {"ROOST_THREADS": "6", "ETCD_NAME": "x", "ROOST_ADDRESS": "unix:/x"}
    with (
        unstarted(environment=environment) as cluster,
        roost.open(":memory:", devices=["cpu"]) as db,
    ):
        cluster.up("--nodes", 2, "--devices", "cpu:0")
        lone, both = db.stats(), cluster.connect().stats()
        budgets = [device["budget_bytes"] for device in both["devices"]]
        assert budgets == [lone["devices"][0]["budget_bytes"] // 2] * 2
        assert both["host_budget_bytes"] == pytest.approx(lone["host_budget_bytes"], abs=2)
        assert environment_of(cluster.pids["n2"])["ROOST_THREADS"] == "3"
        assert environment_of(cluster.pids["etcd"]) == {}


def test_a_later_up_finds_the_data_in_a_moved_folder_although_etcds_port_is_taken():
    with launched(2, "--device-memory", "64MiB") as cluster:
        cluster.connect().put("w", np.arange(5))
        address, pids = etcd_address(cluster), list(cluster.pids.values())
        assert cluster.down() == ["n1", "n2", "etcd"]
        assert not any(map(is_running, pids))
        assert cluster.down() == []
        assert (cluster.status()["health"], cluster.run("status").returncode) == ("down", 9)

        cluster.folder = cluster.folder.rename(cluster.folder.with_name("long, odd '" * 12))
        with socket.create_server(address):
            cluster.up()
        db = cluster.connect()
        assert db.get("w").tolist() == [0, 1, 2, 3, 4]
        assert {device["budget_bytes"] for device in db.stats()["devices"]} == {64 << 20}
        sockets = Path(cluster.addresses["n1"].removeprefix("unix:")).parent
        assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    assert not sockets.exists()


def test_up_starts_only_what_is_missing_and_status_tells_what_that_is(cluster):
    cluster.connect().put("w", [1])
    before = dict(cluster.pids)
    cluster.up()
    assert cluster.pids == before

    cluster.kill("n2")
    assert (cluster.states()["n2"], cluster.run("status").returncode) == ("down", DEGRADED)
    cluster.kill("etcd")
    assert (cluster.states()["etcd"], cluster.run("status").returncode) == ("down", UNAVAILABLE)
    until(lambda: cluster.states()["n1"] == "isolated", "n1 misses etcd")

    cluster.up("--nodes", 4)
    assert {name for name in before if cluster.pids[name] == before[name]} == {"n1", "n3"}
    assert cluster.connect("n4").get("w").tolist() == [1]
    refused(cluster, "conflict", "roost drain", "up", "--nodes", 3)

    cluster.kill("etcd")
    with socket.create_server(etcd_address(cluster)):
        cluster.up()
    assert cluster.connect("n1").get("w").tolist() == [1]


def test_down_stops_paused_processes_and_spares_one_that_has_an_old_pid():
    waiting = [sys.executable, "-c", "input()"]
    with launched(2) as cluster, subprocess.Popen(waiting, stdin=subprocess.PIPE) as stranger:
        cluster.kill("n2")
        record = cluster.folder / "run" / "n2.pid"
        record.write_text(f"{stranger.pid} {record.read_text().split(' ', 1)[1]}")
        cluster.pause("n1")
        refused(cluster, "unavailable", "paused", "up", "--only", "n1")
        cluster.pause("etcd")
        assert cluster.states() == {"n1": "paused", "n2": "down", "etcd": "paused"}
        assert cluster.down() == ["n1", "etcd"]
        assert processes_in(cluster.folder) == []
        stranger.communicate(b"\n")
        assert stranger.returncode == 0


def test_a_failed_up_shows_the_cause_and_stops_only_what_it_started():
    with unstarted() as cluster:
        refused(cluster, "unavailable", "unknown device", "up", "--nodes", 2, "--devices", "tpu:0")
        assert processes_in(cluster.folder) == []
        cluster.up("--nodes", 1, "--devices", "cpu:0")
        running = sorted(cluster.pids.values())
        refused(cluster, "unavailable", "unknown device", "up", "--nodes", 2, "--devices", "tpu:0")
        assert sorted(processes_in(cluster.folder)) == running
        cluster.up()
        assert set(cluster.states().values()) == {"up"}

        cluster.down()
        shutil.rmtree(cluster.folder / "etcd")
        refused(cluster, "not_found", "etcd's data has gone", "up")
        assert processes_in(cluster.folder) == []


def test_an_etcd_that_never_serves_is_stopped_on_a_timeout_or_a_signal(tmp_path):
    (tmp_path / "etcd").write_text(f"#!{sys.executable}\nimport time\ntime.sleep(120)\n")
    (tmp_path / "etcd").chmod(0o700)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with unstarted(environment=environment) as cluster:
        flags = "--nodes", "1", "--devices", "cpu:0"
        refused(cluster, "timeout", "etcd does not serve in time", "up", *flags, "--timeout", 0.1)
        assert processes_in(cluster.folder) == []
        command = ["roost", "up", *flags, "--data", cluster.folder]
        with subprocess.Popen(command, env=environment) as up:
            try:
                until(lambda: processes_in(cluster.folder / "etcd"), "etcd runs")
                refused(cluster, "conflict", "is at work", "up")
            finally:
                up.send_signal(signal.SIGTERM)
        assert (up.returncode, processes_in(cluster.folder)) == (-signal.SIGTERM, [])


def test_down_keeps_out_of_a_folder_that_up_has_locked(shared_cluster):
    with open(shared_cluster.folder / "launch.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        refused(shared_cluster, "conflict", "is at work", "down")
        assert shared_cluster.status()["health"] == "healthy"


def test_bad_arguments_start_nothing():
    environment = {name: value for name, value in os.environ.items() if "SLURM" not in name}
    with unstarted(environment=environment) as cluster:
        for command in "status", "down", "ls":
            refused(cluster, "not_found", "not a folder that `roost up` has made", command)
        for cause, *flags in [
            ("give --nodes",),
            ("at least 1", "--nodes", 0),
            ("too many", "--nodes", 10**12),
            ("before a repair", "--nodes", 1, "--repair-after", "nan"),
            ("excludes", "--nodes", 1, "hosts.toml"),
        ]:
            refused(cluster, "invalid", cause, "up", *flags)
        refused(cluster, "not_found", "n7", "up", "--nodes", 1, "--only", "n7")
        (cluster.folder / "thesis.tex").touch()
        refused(cluster, "invalid", "thesis.tex", "up", "--nodes", 1)
        assert {path.name for path in cluster.folder.iterdir()} == {"launch.lock", "thesis.tex"}
        for text in "", "[]", '{"id": 3}', "[" * 100_000:
            (cluster.folder / "launch.json").write_text(text)
            refused(cluster, "invalid", "launch.json", "status")
        (cluster.folder / "launch.json").unlink()


def test_a_drained_node_is_stopped_and_forgotten_and_not_started_again(cluster):
    db = cluster.connect("n1")
    for number in range(6):
        db.put(f"w{number}", [number])
    assert cluster.command("drain", "n3", "--wait")["state"] == "drained"
    assert not any("n3" in db.info(name).copies[0] for name in db.list())
    cluster.command("resume", "n3")
    until(lambda: state_in(db, "n3") == "up", "n3 is resumed")
    refused(cluster, "not_found", "n9", "drain", "n9")

    cluster.command("drain", "n3", "--wait")
    cluster.stop("n3")
    cluster.wait_until_down("n3")
    cluster.command("forget", "n3")
    cluster.up()
    assert cluster.names == ["n1", "n2"]

    cluster.up("--nodes", 3)
    assert cluster.names == ["n1", "n2", "n4"]
    cluster.stop("n4")
    cluster.wait_until_down("n4")
    db.forget("n4")
    cluster.down()
    assert cluster.up()["health"] == "healthy"
    assert cluster.names == ["n1", "n2"]
    assert [cluster.connect().get(f"w{number}").item() for number in range(6)] == list(range(6))


def test_an_embedded_member_shows_in_status(shared_cluster):
    with roost.open(":memory:", devices=["cpu:0"], join=shared_cluster.folder, name="app") as db:
        assert db.nodes()["self"] == "app"
        until(lambda: shared_cluster.states().get("app") == "up", "the others know it")
        assert shared_cluster.status()["nodes"][3]["pid"] == os.getpid()
    until(lambda: "app" not in shared_cluster.states(), "it has left")


def test_the_operators_own_etcd_is_used_and_left_running(shared_cluster):
    join = shared_cluster.folder / "join"
    url = json.loads((join / "cluster.json").read_text())["etcd"][0]
    with unstarted() as guest:
        flags = "--nodes", 1, "--devices", "cpu:0", "--etcd", url
        refused(guest, "invalid", "--certificates", "up", *flags)
        assert guest.up(*flags, "--certificates", join)["etcd"] == []
        guest.connect().put("guest", [1])
        assert guest.down() == ["n1"]
        assert shared_cluster.connect().list() == []
        guest.up()
        assert guest.connect().list() == ["guest"]


def test_etcds_log_does_not_grow_with_calls(shared_cluster):
    db = shared_cluster.connect()
    before = shared_cluster.log("etcd").count("\n")
    for step in range(50):
        db.put("w", [step])
    assert shared_cluster.log("etcd").count("\n") < before + 10
