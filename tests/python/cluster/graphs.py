"""What the tests of graphs in a cluster share."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import roost


def clients(cluster):
    return [cluster.connect(name) for name in cluster.names]


def layer(w):
    g = roost.Graph()
    g.output("y", g.input("x", "float32", ["n", len(w)]) @ g.const(w))
    return g


def product_with_key(name):
    g = roost.Graph()
    g.output("y", g.input("x") @ g.key(name))
    return g


def counts(db, what):
    return {name: node[what] for name, node in db.stats()["nodes"].items()}


def batches(db):
    return counts(db, "batches")


def nodes_of(plan, kind):
    return [step.device.split("/")[0] for step in plan.steps if step.kind == kind]


@contextlib.contextmanager
def meanwhile(action):
    """Calls `action` with 0, 1, 2, ... on another thread. Gives a list that grows with each."""
    done, stop = [], threading.Event()

    def repeat():
        while not stop.is_set():
            done.append(action(len(done)))

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield done
        finally:
            stop.set()
            repeating.result()
