"""`cluster`: what a second node gives a search, and how long the loss of a primary is felt."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import roost
from harness import Bench, count, duration, median_seconds

WIDTH = 512
ONE_THREAD = os.environ | {"ROOST_THREADS": "1"}
Node = dict[str, Any]


def confine(pid: int, core: int) -> None:
    """Later threads inherit it."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), {core})


@contextmanager
def scratch() -> Iterator[str]:
    # /tmp is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="roost-", dir=os.getenv("TMPDIR", "/var/tmp")) as path:
        yield path


@contextmanager
def cluster_of(nodes: int) -> Iterator[tuple[list[Node], Callable[[], list[Node]]]]:
    """Its nodes, and a call that starts those that have died and lists them again."""
    with scratch() as folder:
        data = ["--data", f"{folder}/data"]

        def up() -> list[Node]:
            command = ["roost", "up", "--nodes", str(nodes), "--devices", "cpu:0", "--json", *data]
            return list(json.loads(subprocess.check_output(command, env=ONE_THREAD))["nodes"])

        try:
            yield up(), up
        finally:
            subprocess.run(["roost", "down", *data], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def lone_node(core: int) -> Iterator[roost.Client]:
    with scratch() as folder:
        command = ["roost", "serve", "--data", folder + "/data", "--socket", folder + "/socket"]
        command += ["--devices", "cpu:0", "--json"]
        quiet: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=ONE_THREAD, **quiet) as process:
            try:
                assert process.stdout is not None
                address = json.loads(process.stdout.readline())["address"]
                confine(process.pid, core)
                with roost.connect(address) as db:
                    yield db
            finally:
                process.terminate()


def compare_searches(bench: Bench, alone: roost.Client, two: roost.Client, rows: int) -> None:
    rng = np.random.default_rng(0)
    whole = alone.create_table("t", WIDTH, durable=False)
    halved = two.create_table("t", WIDTH, shards=2, durable=False)
    for first in range(0, rows, 20_000):
        vectors = rng.standard_normal((min(20_000, rows - first), WIDTH), dtype=np.float32)
        for table in whole, halved:
            table.upsert(np.arange(first, first + len(vectors)), vectors)
    for number in bench.queries or [1, 10, 256]:
        queries = rng.standard_normal((number, WIDTH), dtype=np.float32)
        expected, found = whole.search(queries), halved.search(queries)
        np.testing.assert_array_equal(np.stack(found.ids), np.stack(expected.ids))
        np.testing.assert_array_equal(np.stack(found.distances), np.stack(expected.distances))
        # In turns, since a shared machine's memory is faster at some times than at others.
        rounds = [
            [
                median_seconds(partial(each.search, queries), bench.budget)
                for each in (whole, halved)
            ]
            for _ in range(3)
        ]
        one, both = map(statistics.median, zip(*rounds, strict=True))
        work = f"2 nodes, {count(rows)} x {WIDTH} q={number}"
        bench.report("cluster", work, duration(both), duration(one), one / both, 1.7, "1 node")
    for db in alone, two:
        db.delete("t")


def compare_calls(bench: Bench, alone: roost.Client, two: roost.Client) -> None:
    """What a cluster adds to small calls. They have no goal."""
    small = np.ones((10, WIDTH), np.float32)
    times: dict[str, list[float]] = {}
    for db in alone, two:
        db.put("w", small)
        table = db.create_table("small", WIDTH)
        table.upsert(range(1000), np.random.default_rng(1).random((1000, WIDTH)))
        calls: dict[str, Callable[[], object]] = {
            "get 20 KB": partial(db.get, "w"),
            "put 20 KB, durable": partial(db.put, "w", small),
            "search 1k rows": partial(table.search, small[0]),
            "upsert 10 rows, durable": partial(table.upsert, np.arange(10), small),
        }
        for work, call in calls.items():
            times.setdefault(work, []).append(median_seconds(call, bench.budget))
    for work, (one, both) in times.items():
        bench.tell("cluster", work, duration(both), f"a lone node: {duration(one)}")


def seconds_to_recover(nodes: list[Node], name: str) -> float:
    """From `kill -9` of the primary that a client is connected to, to a write and a read."""
    with roost.connect(nodes[0]["address"]) as db:
        db.create_table(name, WIDTH).upsert(range(1000), np.ones((1000, WIDTH)))
        primary = next(node for node in nodes if node["name"] == db.info(name).copies[0][0])
    with roost.connect(primary["address"]) as db:
        table = db.table(name)
        start = time.perf_counter()
        os.kill(primary["pid"], signal.SIGKILL)
        while True:
            try:
                table.upsert([1000], np.zeros((1, WIDTH)))
                assert table.search(np.zeros(WIDTH), k=1).ids[0][0] == 1000
                return time.perf_counter() - start
            except roost.Error as error:
                if error.kind != "unavailable" or time.perf_counter() > start + 60:
                    raise


def run(bench: Bench) -> None:
    """On the CPU wherever it runs, since the rows are about cores."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if bench.only in "2 nodes":
        with ExitStack() as stack:
            alone = stack.enter_context(lone_node(cores[0]))
            nodes, _ = stack.enter_context(cluster_of(2))
            for node, core in zip(nodes, cores, strict=True):
                confine(node["pid"], core)
            two = stack.enter_context(roost.connect(nodes[0]["address"]))
            compare_calls(bench, alone, two)
            for rows in bench.rows or [1_000_000]:
                compare_searches(bench, alone, two, rows)
    if bench.only in "kill -9 of a primary":
        with cluster_of(3) as (_, up):
            gaps = [seconds_to_recover(up(), f"t{trial}") for trial in range(5)]
        note = f"the limit; the worst of 5, median {duration(statistics.median(gaps))}"
        work = "kill -9 of a primary"
        bench.report("cluster", work, duration(max(gaps)), duration(5), 5 / max(gaps), 1, note)
