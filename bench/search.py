"""`search`: nearest rows at the sizes that have goals. `shapes`: at others, which have none."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import corpus
import peers
import roost
from dataset import Dataset, Spec, loaded
from harness import Bench


def goal(bench: Bench, spec: Spec, queries: int) -> float:
    """Where none is set, the goal is to be no slower."""
    if spec.data == "equal":
        return 0.7
    if bench.gpu:
        goals: dict[int, float] = {1: 3, 10: 5, 256: 8} if spec.rows >= 1_000_000 else {10: 2}
    else:
        goals = {1: 3, 10: 4, 256: 3 if "vnni" in Path("/proc/cpuinfo").read_text() else 1.5}
    return goals.get(queries, 1)


def describe(spec: Spec, queries: int, k: int = 10) -> str:
    return f"{spec} q={queries}" + (f" k={k}" if k != 10 else "")


def race(bench: Bench, name: str, dataset: Dataset, count: int, k: int, target: float) -> None:
    queries, work = dataset.source.queries(count), describe(dataset.spec, count, k)
    ours = partial(dataset.table.search, queries, k)
    check = partial(dataset.check_hits, queries)
    bench.race(name, work, target, ours, peers.searches(dataset, queries, k), check)


def report_memory(bench: Bench, dataset: Dataset) -> None:
    """All that a new node takes from the driver, for a table that grows in small steps."""
    spec = replace(dataset.spec, rows=min(dataset.spec.rows, 1_000_000))
    vectors = dataset.take(np.arange(1000)).cpu().numpy()
    with roost.open(":memory:", devices=[bench.device]) as db:
        table = db.create_table("t", spec.width)
        for first in range(0, spec.rows, len(vectors)):
            table.upsert(np.arange(first, first + len(vectors)), vectors)
        used = db.stats()["devices"][0]["reserved_bytes"]
    plain = 4 * spec.rows * spec.width
    allowed = 1.3 * plain + 64 * spec.rows
    shares = f"{used / plain:.3f}", f"{allowed / plain:.3f}"
    bench.report("memory", str(spec), *shares, allowed / used, 1, "float32 bytes: used, allowed")


def run(bench: Bench) -> None:
    sizes = bench.rows or ([30_000, 1_000_000, 10_000_000] if bench.gpu else [30_000, 300_000])
    kinds = bench.data or ["gaussian", "embedding", "equal"] + ["real"] * (not bench.gpu)
    for rows in sizes:
        for data in kinds:
            if data == "real" and rows != corpus.ROWS:
                continue
            if data == "equal" and rows > 1_000_000 and not bench.data:
                continue
            spec = Spec(data, rows, 384 if data == "real" else 512)
            counts = bench.queries or ([10] if bench.gpu and rows < 1_000_000 else [1, 10, 256])
            if not any(bench.only in describe(spec, count) for count in counts):
                continue
            with bench.attempt(f"search {spec}"), loaded(bench, spec) as dataset:
                for count in counts:
                    race(bench, "search", dataset, count, 10, goal(bench, spec, count))
                if data == kinds[0] and rows >= 300_000:
                    report_memory(bench, dataset)


def run_shapes(bench: Bench) -> None:
    for rows in bench.rows or [500_000 if bench.gpu else 50_000]:
        for data in bench.data or ["embedding"]:
            usual = Spec(data, rows)
            specs = [usual, *(replace(usual, width=each) for each in (3, 100, 768, 1536, 4096))]
            specs += [replace(usual, metric="cosine"), replace(usual, metric="dot")]
            specs += [replace(usual, dtype="float16"), replace(usual, churned=True)]
            for spec in specs:
                cases = [
                    (count, k)
                    for k in ((1, 10, 1000) if spec == usual else (10,))
                    for count in bench.queries or [1, 10, 64, 256]
                    if bench.only in describe(spec, count, k)
                ]
                if not cases:
                    continue
                with bench.attempt(f"shapes {spec}"), loaded(bench, spec) as dataset:
                    for count, k in cases:
                        race(bench, "shapes", dataset, count, k, 1)
