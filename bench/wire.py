"""`wire`: calls over a Unix socket beside a bare echo and beside Redis, timed by wire.cpp."""

from harness import Bench
from programs import measure, report

# The work, Roost's figure, the peer's, the goal and the peer.
ROWS = [
    ("small get over a Unix socket", "get", "echo", 0.5, "Cap'n Proto (bare echo)"),
    ("put of 32 MB, not durable", "large_put", "redis_put", 2, "Redis (SET)"),
    ("get of 32 MB", "large_get", "redis_get", 2, "Redis (GET)"),
]


def run(bench: Bench) -> None:
    if rows := [row for row in ROWS if bench.only in row[0]]:
        seconds = measure(bench, "roost_bench_wire")
        for work, ours, theirs, goal, peer in rows:
            report(bench, "wire", work, seconds[ours], seconds[theirs], goal, peer)
