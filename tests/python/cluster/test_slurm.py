"""`roost up` in the jobs of a Slurm of the test's own, with three hosts on loopback.

Slurm's programs listen on every interface, so all runs in a network namespace that has no other.
"""

import contextlib
import getpass
import os
import secrets
import shutil
import socket
import subprocess

import numpy as np
import pytest

from .launched import is_running, refused, running, unstarted, until

PATH = os.environ["PATH"] + ":/usr/sbin"
HOSTS = {"a": "127.0.0.2", "b": "127.0.0.3", "c": "127.0.0.4"}
IS_ROOT = os.geteuid() == 0

pytestmark = pytest.mark.skipif(
    not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "srun")),
    reason="Slurm is not installed",
)


@contextlib.contextmanager
def own_network(environment):
    """Gives the words that run a command there."""
    user = [] if IS_ROOT else ["--user", "--map-current-user", "--keep-caps"]
    # Without a second address, the resolver takes the machine to have no IPv4.
    script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running("unshare", *user, "--net", "sh", "-c", script, env=environment, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot make a network namespace")
        user = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        yield ["nsenter", f"--target={holder.pid}", *user, "--net"]


def configure(folder):
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    machine = socket.gethostname().split(".")[0]
    settings = f"""
        ClusterName=test
        SlurmctldHost={machine}(127.0.0.1)
        SlurmUser={getpass.getuser()}
        SlurmdUser={getpass.getuser()}
        AuthInfo=socket={folder}/munge.socket
        StateSaveLocation={folder}
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/%n.pid
        SlurmdSpoolDir={folder}/spool-%n
        ProctrackType=proctrack/linuxproc
        MailProg=/bin/true
        ReturnToService=2
    """
    for port, (name, address) in enumerate(HOSTS.items(), 7001):
        settings += f"NodeName={name} NodeHostname={machine} NodeAddr={address} Port={port}\n"
    settings += "PartitionName=all Nodes=ALL Default=YES\nPartitionName=again Nodes=ALL\n"
    (folder / "slurm.conf").write_text(settings)


class Slurm:
    def __init__(self, prefix, environment):
        self.prefix, self.environment = prefix, environment

    def ask(self, *command):
        options = {"env": self.environment, "capture_output": True, "text": True, "timeout": 90}
        return subprocess.run([*self.prefix, *command], **options).stdout.strip()

    @contextlib.contextmanager
    def job(self, cluster, hosts):
        """The cluster's commands run in a job on those hosts, which is cancelled at the end."""
        self.ask("salloc", "--no-shell", f"--nodelist={hosts}", f"--nodes={len(hosts.split(','))}")
        job = self.ask("squeue", "--noheader", "--format=%A")
        assert job.isdigit()
        cluster.prefix = self.prefix
        cluster.environment = self.environment | {
            "SLURM_JOB_ID": job,
            "SLURM_GPUS": "8",
            "SLURM_LABELIO": "1",
        }
        try:
            yield
        finally:
            cluster.environment = self.environment
            self.ask("scancel", job)
            until(lambda: self.ask("squeue", "--noheader") == "", "the job has ended")


@pytest.fixture
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    configure(folder)
    environment = {name: value for name, value in os.environ.items() if "SLURM" not in name}
    environment |= {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}
    with contextlib.ExitStack() as stack:
        slurm = Slurm(stack.enter_context(own_network(environment)), environment)

        def start(*command):
            stack.enter_context(running(*slurm.prefix, *command, env=environment))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        # It would otherwise insist on a socket that every user can reach.
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists, "munged listens")
        start("slurmctld", "-D")
        for name in HOSTS:
            start("slurmd", "-D", "-N", name)
        states = "sinfo", "--noheader", "--Node", "--partition=all", "--format=%t"
        until(lambda: slurm.ask(*states).split() == ["idle"] * 3, "Slurm's hosts are idle")
        yield slurm


def test_a_cluster_takes_the_hosts_of_its_job_and_finds_its_data_in_the_next(slurm, tmp_path):
    np.save(tmp_path / "w.npy", np.arange(5))
    with unstarted() as cluster:
        with slurm.job(cluster, "a,b"):
            status = cluster.up("--devices", "cpu:0")
            assert [(each["host"], each["state"]) for each in status["nodes"]] == [
                ("a", "up"),
                ("b", "up"),
            ]
            cluster.command("put", "w", tmp_path / "w.npy")
            pids = list(cluster.pids.values())
        until(lambda: not any(map(is_running, pids)), "Slurm has ended them with the job")
        assert (cluster.status()["health"], cluster.down()) == ("down", [])
        refused(cluster, "invalid", "in a Slurm job", "up")

        with slurm.job(cluster, "b,c"):
            assert [each["host"] for each in cluster.up()["nodes"]] == ["b", "c"]
            cluster.command("get", "w", tmp_path / "back.npy")
            assert np.load(tmp_path / "back.npy").tolist() == [0, 1, 2, 3, 4]
            cluster.environment = slurm.environment
            assert sorted(cluster.down()) == ["etcd", "n1", "n2"]
            until(lambda: slurm.ask("squeue", "--noheader", "--steps") == "", "no step is left")

    (tmp_path / "hosts.toml").write_text(f'hosts = [{{name = "c", address = "{HOSTS["c"]}"}}]')
    with unstarted() as cluster, slurm.job(cluster, "a,c"):
        assert cluster.up(tmp_path / "hosts.toml", "--devices", "cpu:0")["health"] == "healthy"
        assert set(slurm.ask("squeue", "--noheader", "--steps", "--format=%N").split()) == {"c"}
