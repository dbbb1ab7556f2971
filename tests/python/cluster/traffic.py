"""Clients that keep writing and reading through every node, and a check of what they saw."""

import contextlib
import itertools
import math
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import roost

from .launched import until

TIMEOUT = 1
# For looking the table up, and a busy machine. To wait for a lease to end takes longer still.
LATENESS = 1.8
CELLS = ["whole", "split", 0, 1, 2, 3, 4, 5]
"""Two tensors, and the ids of a table's rows."""


class Call(NamedTuple):
    began: float
    ended: float
    """Infinite for a write that may or may not have happened."""
    is_write: bool
    value: int


def check_linearizable(calls):
    """Of one cell, whose writes all differ. This is Gibbons and Korach's test."""
    writes = {call.value: call for call in calls if call.is_write}
    groups = defaultdict(list)
    for call in calls:
        assert call.value in writes, f"{call} read what nobody wrote"
        assert writes[call.value].began < call.ended, f"{call} read the future"
        groups[call.value].append(call)
    # A value's write and reads take effect with no other value's between them.
    first_end = np.array([min(call.ended for call in group) for group in groups.values()])
    last_start = np.array([max(call.began for call in group) for group in groups.values()])
    precedes = first_end[:, None] < last_start
    clashes = np.argwhere(np.triu(precedes & precedes.T, 1))
    assert len(clashes) == 0, f"no order explains {[list(groups.values())[i] for i in clashes[0]]}"


class Caller:
    """A client, and its handle of the table once it has been given one."""

    def __init__(self, db):
        self.db = db.with_timeout(TIMEOUT)
        self._table = None

    @property
    def table(self):
        if self._table is None:
            self._table = self.db.table("rows")
        return self._table


class Traffic:
    def __init__(self, cluster):
        self.cluster = cluster
        self.calls = defaultdict(list)
        self.late = []
        self.is_over = threading.Event()
        self._values = itertools.count(1)

    def write(self, caller, cell):
        value = next(self._values)
        began, ended = time.monotonic(), math.inf
        with self._timed(cell), tolerating_outages():
            if isinstance(cell, str):
                caller.db.put(cell, [value] * 6, shards=3 if cell == "split" else 1)
            else:
                caller.table.upsert([cell], [[value]])
            ended = time.monotonic()
        self.calls[cell].append(Call(began, ended, True, value))
        return ended < math.inf

    def read(self, caller, cell):
        began = time.monotonic()
        with self._timed(cell), tolerating_outages():
            seen = (
                caller.db.get(cell) if isinstance(cell, str) else caller.table.get([cell]).vectors
            )
            (value,) = set(seen.flat)
            self.calls[cell].append(Call(began, time.monotonic(), False, int(value)))
            return True
        return False

    def keep_calling(self, name, seed):
        chance = random.Random(seed)
        while not self.is_over.wait(0.1):
            # It connects again and again, since a client would leave a node that is in trouble.
            with tolerating_outages(), self.cluster.connect(name, timeout=TIMEOUT) as db:
                caller = Caller(db)
                for _ in range(20):
                    if self.is_over.wait(0.02):
                        return
                    chance.choice([self.read, self.write])(caller, chance.choice(CELLS))

    def await_service(self, name):
        """Until every cell has been read, and then written, through that node."""
        with self.cluster.connect(name) as db:
            caller = Caller(db)
            for cell in CELLS:
                until(lambda cell=cell: self.read(caller, cell), f"{cell} is read through {name}")
                until(
                    lambda cell=cell: self.write(caller, cell), f"{cell} is written through {name}"
                )

    @contextlib.contextmanager
    def _timed(self, cell):
        began = time.monotonic()
        yield
        if (seconds := time.monotonic() - began) > TIMEOUT + LATENESS:
            self.late.append((cell, seconds))


@contextlib.contextmanager
def tolerating_outages():
    try:
        yield
    except roost.Error as error:
        if error.kind not in ("timeout", "unavailable"):
            raise


@contextlib.contextmanager
def traffic_on(cluster):
    """At the end every node that is up must serve, and the history must keep the promises."""
    traffic = Traffic(cluster)
    db = cluster.connect()
    db.create_table("rows", dim=1, shards=3)
    caller = Caller(db)
    for cell in CELLS:
        until(lambda cell=cell: traffic.write(caller, cell), f"{cell} is written")
    with ThreadPoolExecutor(2 * len(cluster.names)) as pool:
        names = enumerate(2 * cluster.names)
        clients = [pool.submit(traffic.keep_calling, name, seed) for seed, name in names]
        try:
            yield traffic
        finally:
            traffic.is_over.set()
    for client in clients:
        client.result()
    for name, state in cluster.states().items():
        if name in cluster.names and state == "up":
            traffic.await_service(name)
    assert not traffic.late, f"calls ended past their deadline: {traffic.late}"
    for calls in traffic.calls.values():
        check_linearizable(calls)
