"""`wire`: a small `get` over a Unix socket beside a bare Cap'n Proto echo, timed by wire.cpp."""

import json
import subprocess

from harness import Bench, duration, wait_until_idle

WORK = "small get over a Unix socket"


def run(bench: Bench) -> None:
    if bench.only not in WORK:
        return
    wait_until_idle()
    medians = json.loads(subprocess.check_output(["roost_bench_wire"], timeout=120))
    ours, echo = medians["roost_us"] / 1e6, medians["peer_us"] / 1e6
    times = duration(ours), duration(echo)
    bench.report("wire", WORK, *times, echo / ours, 0.5, "Cap'n Proto (bare echo)")
