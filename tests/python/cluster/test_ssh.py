"""`roost up FILE` against an sshd of the test's own, whose hosts are addresses on loopback."""

import contextlib
import json
import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

import roost

from .launched import is_running, refused, running, unstarted, until

HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"]
SSHD = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")

MAY_LOG_IN = any(
    user.pw_uid == os.geteuid() and not user.pw_shell.endswith(("nologin", "false"))
    for user in pwd.getpwall()
)

pytestmark = [
    pytest.mark.skipif(SSHD is None, reason="sshd is not installed"),
    pytest.mark.skipif(not MAY_LOG_IN, reason="this user has no login shell"),
]


def listens(address):
    with contextlib.suppress(OSError), socket.create_connection(address, 30):
        return True
    return False


@pytest.fixture
def ssh_config(tmp_path):
    """A client's configuration that knows only this server, and only these keys."""
    for name in "server", "client":
        subprocess.run(
            ["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / name], check=True
        )
    with socket.create_server((HOSTS[0], 0)) as free:
        port = free.getsockname()[1]
    inherited = [f'"{name}={os.environ.get(name, "")}"' for name in ("PATH", "LD_LIBRARY_PATH")]
    (tmp_path / "sshd_config").write_text(
        "".join(f"ListenAddress {host}:{port}\n" for host in HOSTS)
        + f"""
        HostKey {tmp_path}/server
        AuthorizedKeysFile {tmp_path}/client.pub
        AuthenticationMethods publickey
        KexAlgorithms curve25519-sha256
        LogLevel ERROR
        PidFile none
        PermitUserRC no
        StrictModes no
        SetEnv HOME={tmp_path} {" ".join(inherited)}
        """
    )
    (tmp_path / "known_hosts").write_text("test " + (tmp_path / "server.pub").read_text())
    (tmp_path / "ssh_config").write_text(f"""
        Port {port}
        HostKeyAlias test
        UserKnownHostsFile {tmp_path}/known_hosts
        IdentityFile {tmp_path}/client
        IdentityAgent none
        Host first
        HostName {HOSTS[0]}
    """)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", 0o755, exist_ok=True)  # Its service would have made this.
    with running(SSHD, "-De", "-f", tmp_path / "sshd_config") as server:
        until(lambda: server.poll() is not None or listens((HOSTS[-1], port)), "sshd listens")
        assert server.poll() is None
        yield tmp_path / "ssh_config"


def write_hosts(ssh_config, data, others):
    path = ssh_config.with_name("hosts.toml")
    path.write_text(f"""
        launcher = "ssh"
        ssh_config = "ssh_config"
        data = {json.dumps(str(data))}
        devices = ["cpu:0"]
        device_memory = "64MiB"
        hosts = [{{name = "first", address = "{HOSTS[0]}", host_memory = "32MB"}}, {others}]
    """)
    return path


def test_three_hosts_have_three_members_of_etcd_and_outlive_one(ssh_config, tmp_path):
    data = tmp_path / "it's $(echo here); a `folder`"
    others = f'"{HOSTS[1]}", "{HOSTS[2]}"'
    with unstarted() as cluster:
        status = cluster.up(write_hosts(ssh_config, data, others))
        assert [each["state"] for each in status["nodes"] + status["etcd"]] == ["up"] * 6
        assert [address.split(":")[0] for address in cluster.addresses.values()] == HOSTS[:3]
        db = cluster.connect("n1")
        db.put("w", [1, 2, 3])
        assert [device["budget_bytes"] for device in db.stats()["devices"]] == [64 << 20] * 3
        assert cluster.command("ls")["objects"][0]["name"] == "w"

        token = Path(status["token_file"]).read_text().strip()
        for wrong in {"token": "x" * 64, "ca": status["ca"]}, {"token": token}:
            with pytest.raises(roost.Error) as caught:
                roost.connect(cluster.addresses["n2"], **wrong)
            assert caught.value.kind == "denied"
        for pid in cluster.pids.values():
            for part in "cmdline", "environ":
                assert token not in Path(f"/proc/{pid}/{part}").read_text()
        authority = (cluster.folder / "authority/ca.key").read_text()
        keys = [key.read_text() for key in data.glob("*/join/*.key")]
        assert len({authority, *keys}) == 4

        cluster.kill("n1")
        cluster.kill("etcd1")
        until(lambda: cluster.status()["health"] == "degraded", "the other two serve")
        cluster.wait_until_down("n1")
        assert db.get("w").tolist() == [1, 2, 3]

        survivor = cluster.pids["n2"]
        status = cluster.up(write_hosts(ssh_config, data, f'{others}, "{HOSTS[3]}"'))
        assert (len(status["nodes"]), len(status["etcd"]), cluster.pids["n2"]) == (4, 3, survivor)
        refused(
            cluster,
            "conflict",
            "neither can change",
            "up",
            write_hosts(ssh_config, tmp_path, others),
        )

        pids, addresses = list(cluster.pids.values()), cluster.addresses
        assert len(cluster.down()) == 7
        assert not any(map(is_running, pids))
        cluster.up()
        assert cluster.addresses == addresses
        assert db.get("w").tolist() == [1, 2, 3]


def test_a_host_that_cannot_start_leaves_nothing_running_on_the_others(ssh_config, tmp_path):
    with unstarted() as cluster:
        broken = f'{{name = "{HOSTS[1]}", devices = ["tpu:0"]}}'
        hosts = write_hosts(ssh_config, tmp_path / "data", broken)
        refused(cluster, "unavailable", "unknown device", "up", hosts)
        assert cluster.states() == {"n1": "down", "n2": "down", "etcd": "down"}

        with unstarted() as other:
            refused(other, "conflict", "another cluster", "up", hosts)

        config = ssh_config.read_text()
        ssh_config.write_text(f"Host {HOSTS[1]}\nProxyCommand false\nHost *\n{config}")
        assert cluster.states() == {"n1": "down", "n2": "unknown", "etcd": "down"}
        refused(cluster, "unavailable", f"on {HOSTS[1]}", "down")
        ssh_config.write_text(config)
