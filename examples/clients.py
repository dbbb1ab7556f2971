"""Starts a server, and plays many clients of a ranker whose answers are known."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

import roost

CLIENTS = 16


@contextmanager
def server(*devices: str) -> Iterator[str]:
    """Runs `roost serve` with its socket and its data in a temporary folder. Gives its address."""
    with tempfile.TemporaryDirectory(prefix="roost-") as folder:
        command = ["roost", "serve", "--json", "--socket", f"{folder}/roost.sock"]
        command += ["--data", f"{folder}/data"]
        command += ["--devices", ",".join(devices)] if devices else []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                ready = json.loads(process.stdout.readline() or "{}")
                if "address" not in ready:
                    sys.exit("The server did not start.")
                yield ready["address"]
            finally:
                process.terminate()


def compare(address: str, requests: Sequence[dict[str, Any]], expected: Sequence[Any]) -> None:
    """Sends the requests to "ranker" from many connections at once, and checks each "score"."""

    def play(client: int) -> float:
        with roost.connect(address) as db:
            scores = [db.run("ranker", request)["score"] for request in requests[client::CLIENTS]]
        wanted = np.concatenate(expected[client::CLIENTS])
        np.testing.assert_allclose(np.concatenate(scores), wanted, atol=1e-5, strict=True)
        return float(np.abs(np.concatenate(scores) - wanted).max())

    with ThreadPoolExecutor(CLIENTS) as pool:
        error = max(pool.map(play, range(CLIENTS)))
    with roost.connect(address) as db:
        print(db.explain("ranker", requests[0]))
        stats = db.stats()["graphs"]["ranker"]
    print(f"{stats['requests']} requests of {CLIENTS} clients ran in {stats['batches']} batches.")
    print(f"Every score is within {error:.0e} of the framework's own.")
