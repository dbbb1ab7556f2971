"""A real cluster for a test: etcd and `roost serve` processes, which `roost up` starts."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import roost

PATIENCE = 90


def until(condition, what, patience=PATIENCE):
    """The first true result of `condition`, for a state that no event announces."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)
    return result


def is_running(pid):
    """A process that has ended but that nobody has reaped does not count."""
    with contextlib.suppress(ProcessLookupError):
        descriptor = os.pidfd_open(pid)
        try:
            return not select.select([descriptor], [], [], 0)[0]
        finally:
            os.close(descriptor)
    return False


def is_paused(pid):
    states = (task / "stat" for task in Path(f"/proc/{pid}/task").iterdir())
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return all(state.read_text().rpartition(")")[2].split()[0] == "T" for state in states)
    return False


class Cluster:
    """Processes go by name: "n1", "n2", ... and "etcd"."""

    def __init__(self, folder, environment=None):
        self.folder = Path(folder)
        """For `--data`, and for `roost.open(join=...)`."""
        self.environment = environment
        self.prefix = []
        """Words before each command, such as `nsenter` and its options."""
        self.names = []
        """Of the nodes."""
        self.addresses = {}
        self.pids = {}
        self._credentials = {}
        self._clients = contextlib.ExitStack()

    def run(self, *arguments):
        """Runs a command with this cluster's `--data`, and gives the finished process."""
        command = [*self.prefix, "roost", *map(str, arguments), "--data", self.folder]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=2 * PATIENCE, env=self.environment
        )

    def command(self, *arguments):
        """The same for one that must succeed, and gives its JSON."""
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr + done.stdout
        return json.loads(done.stdout)

    def up(self, *arguments):
        """Starts all that does not run. `up("--nodes", 4)` adds a node."""
        return self._note(self.command("up", *arguments, "--timeout", PATIENCE))

    def down(self):
        return self.command("down")["stopped"]

    def status(self):
        return self._note(json.loads(self.run("status", "--json").stdout))

    def states(self):
        status = self.status()
        return {each["name"]: each["state"] for each in status["nodes"] + status["etcd"]}

    def connect(self, name=None, **options):
        """A client of that node, or of any. It moves on when its node dies, and is closed last."""
        address = self.addresses[name] if name else ",".join(self.addresses.values())
        return self._clients.enter_context(roost.connect(address, **self._credentials | options))

    def kill(self, name):
        """As `kill -9`. It returns once the process has gone."""
        pid = self.pids.pop(name)
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_running(pid), f"{name} has died")

    def stop(self, name):
        """Lets it finish its work and leave."""
        self.command("down", "--only", name)
        self.pids.pop(name, None)

    def pause(self, name):
        os.kill(self.pids[name], signal.SIGSTOP)
        until(lambda: is_paused(self.pids[name]), f"{name} is paused")

    def unpause(self, name):
        os.kill(self.pids[name], signal.SIGCONT)

    def restart(self, *names):
        """Starts those again after `kill` or `stop`, and no others; returns once they serve."""
        self.up("--only", ",".join(names))

    def wait_until_down(self, name):
        """Until all the nodes that serve know that it is."""
        others = [each["name"] for each in self.status()["nodes"] if each["state"] == "up"]
        for other in set(others) - {name}:
            db = self.connect(other)
            until(lambda db=db: state_in(db, name) == "down", f"{other} misses {name}")

    def wait_until_repaired(self):
        """Until no node that serves knows of a shard with too few copies. Nodes may be down."""
        states = self.states()
        live = [name for name in self.addresses if states[name] in ("up", "draining", "drained")]
        clients = [self.connect(name) for name in live]
        assert clients, f"no node serves: {states}"

        def is_whole(view):
            seen = {each["name"] for each in view["nodes"] if each["state"] != "down"}
            is_current = view["is_serving"] and seen & set(self.addresses) == set(live)
            return is_current and view["degraded"] == view["unavailable"] == 0

        until(lambda: all(is_whole(db.nodes()) for db in clients), "nothing is degraded")

    def wait_until_healthy(self):
        """Until every process serves too."""
        until(lambda: self.status()["health"] == "healthy", "the cluster is healthy")

    def log(self, name):
        return (self.folder / "logs" / f"{name}.log").read_text(errors="replace")

    def close(self):
        try:
            if (self.folder / "launch.json").exists():
                self.down()
        finally:
            self._clients.close()

    def _note(self, status):
        started = [each for each in status["nodes"] if each["log"]]
        self.addresses = {each["name"]: each["address"] for each in started}
        self.names = list(self.addresses)
        self.pids = {each["name"]: each["pid"] for each in started + status["etcd"] if each["pid"]}
        if status["token_file"]:
            token = Path(status["token_file"]).read_text()
            self._credentials = {"token": token, "ca": status["ca"]}
        return status


def refused(cluster, kind, cause, *arguments):
    done = cluster.run(*arguments, "--json")
    assert done.returncode > 0, done.stdout + done.stderr
    error = json.loads(done.stdout)["error"]
    assert (error["kind"], cause in error["message"]) == (kind, True), error


@contextlib.contextmanager
def running(*command, **options):
    """A server beside the cluster, which is stopped at the end."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def state_in(db, name):
    """What that client's node knows of another; `None` if it has been forgotten."""
    return next((each["state"] for each in db.nodes()["nodes"] if each["name"] == name), None)


@contextlib.contextmanager
def unstarted(name="data", environment=None):
    """A `Cluster` in a new folder. Whatever runs at the end is stopped."""
    with tempfile.TemporaryDirectory(prefix="roost-") as parent:
        cluster = Cluster(Path(parent, name), environment)
        with contextlib.closing(cluster):
            try:
                yield cluster
            except BaseException:
                for log in sorted(cluster.folder.glob("**/logs/*.log")):
                    print(
                        f"--- {log}", *log.read_text(errors="replace").splitlines()[-20:], sep="\n"
                    )
                raise


@contextlib.contextmanager
def launched(nodes=3, *flags, devices="cpu:0"):
    """`with launched(3, "--repair-after", 1, "--device-memory", "64MiB") as cluster`."""
    with unstarted() as cluster:
        cluster.up("--nodes", nodes, "--devices", devices, *flags)
        yield cluster
