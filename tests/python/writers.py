"""Random writers that remember every state that their objects have had.

Each has its objects, or its ids of a table, to itself, and one write in flight at most. A state is
a dict of plain values, so it can be compared with what a restarted node holds.
"""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import roost

DIM = 24
COLUMNS = {"seen": "int64", "tag": "string"}
DTYPES = ["u1", "i2", "f2", "f4", "i8", "f8"]


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return {field: plain(array) for field, array in value.items()}


def rows_of(table, ids):
    present, _ = table.distances(np.ones(DIM), ids)
    rows = table.get(present)
    cells = zip(map(bytes, rows.vectors), rows["seen"].tolist(), rows["tag"].tolist(), strict=True)
    return dict(zip(present.tolist(), cells, strict=True))


class Writer:
    """`plan(db, state)` gives the next state and the call that makes it; `read(db)` the state."""

    def __init__(self, name, seed):
        self.name = name
        self.rng = np.random.default_rng(seed)
        self.history = [{}]  # Acknowledged states.
        self.in_flight = []  # The state that an unanswered write would make.

    def run(self, address, busy, doomed, stop):
        with roost.connect(address) as db:
            try:
                while not stop.is_set():
                    state, write = self.plan(db, dict(self.history[-1]))
                    self.in_flight = [state]
                    write()
                    self.history.append(state)
                    self.in_flight = []
                    if len(self.history) == 5:
                        busy.set()
            except roost.Error as error:
                if error.kind != "unavailable" or not doomed.is_set():
                    raise
            finally:
                busy.set()

    def check(self, db, states):
        found = self.read(db)
        assert self.is_among(found, states), f"{self.name} lost a write, or has part of one"
        self.history, self.in_flight = [found], []

    def is_among(self, found, states):
        return found in states


class Tensors(Writer):
    """Puts and deletes tensors and tuples, from empty ones to megabytes, in every place."""

    def array(self):
        dtype = np.dtype(self.rng.choice(DTYPES))
        rows = self.rng.choice([0, 1, 50, 3000, 100_000], p=[0.1, 0.3, 0.3, 0.25, 0.05])
        return np.frombuffer(self.rng.bytes(rows * 3 * dtype.itemsize), dtype).reshape(rows, 3)

    def plan(self, db, state):
        name, dice = f"{self.name}/{self.rng.integers(4)}", self.rng.random()
        is_tuple = name.endswith(("2", "3"))
        if name in state and dice < 0.2:
            del state[name]
            return state, partial(db.delete, name)
        fields = self.rng.choice(list("abcdef"), 3, replace=False).tolist()
        value = {field: self.array() for field in fields} if is_tuple else self.array()
        place = str(self.rng.choice(["cached", "device", "host"]))
        state[name] = place, plain(value)
        return state, partial(db.put, name, value, place=place)

    def read(self, db):
        names = db.list(f"{self.name}/")
        return {name: (db.info(name).place, plain(db.get(name))) for name in names}


class Rows(Writer):
    """Upserts, updates and deletes among 100 ids of a table that other writers may share."""

    def __init__(self, name, seed, first_id=0):
        super().__init__(name, seed)
        self.ids = np.arange(first_id, first_id + 100)

    def plan(self, db, state):
        table, dice = db.table(self.name), self.rng.random()
        ids = self.rng.choice(self.ids, self.rng.integers(1, 30)).tolist()
        seen = self.rng.integers(1000, size=len(ids))
        if dice < 0.55:
            vectors = self.rng.standard_normal((len(ids), DIM), np.float32)
            tags = ["é" * (value % 7) for value in seen]
            cells = zip(map(bytes, vectors), seen.tolist(), tags, strict=True)
            state.update(zip(ids, cells, strict=True))
            return state, partial(table.upsert, ids, vectors, seen=seen, tag=tags)
        value = int(seen[0])
        if dice < 0.75:
            ids = sorted(state.keys() & ids)
            state.update({row: (state[row][0], value, state[row][2]) for row in ids})
            return state, partial(table.update, ids, seen=value)
        if dice < 0.9:
            return {row: state[row] for row in state.keys() - ids}, partial(table.delete, ids)
        mine = (table["id"] >= self.ids[0]) & (table["id"] <= self.ids[-1])
        kept = {row: cells for row, cells in state.items() if cells[1] >= value}
        return kept, partial(table.delete, where=mine & (table["seen"] < value))

    def read(self, db):
        return rows_of(db.table(self.name), self.ids)


class ShardedRows(Rows):
    """A write is whole on each shard, and which shard has a row is the node's own business."""

    def is_among(self, found, states):
        rows = self.ids.tolist()
        return all(found.get(row) in [state.get(row) for state in states] for row in rows)


class Tables(Rows):
    """Creates a table, writes to it, drops it, and creates it again under the same name."""

    def plan(self, db, state):
        if not state:
            metric = str(self.rng.choice(["l2", "cosine", "dot"]))
            create = partial(db.create_table, self.name, DIM, metric, COLUMNS)
            return {"metric": metric, "rows": {}}, create
        if self.rng.random() < 0.25:
            return {}, partial(db.delete, self.name)
        state["rows"], write = super().plan(db, dict(state["rows"]))
        return state, write

    def read(self, db):
        if self.name not in db.list(self.name):
            return {}
        return {"metric": db.info(self.name).metric, "rows": rows_of(db.table(self.name), None)}


def make_writers(db, seed):
    db.create_table("shared", DIM, columns=COLUMNS)
    db.create_table("sharded", DIM, columns=COLUMNS, shards=3)
    return [
        Tensors("first", [seed, 0]),
        Tensors("second", [seed, 1]),
        *(Rows("shared", [seed, 2, i], first_id=100 * i - 150) for i in range(3)),
        *(ShardedRows("sharded", [seed, 3, i], first_id=100 * i) for i in range(2)),
        Tables("brief", [seed, 4]),
    ]


@contextlib.contextmanager
def at_work(writers, address):
    """Gives, once each writer has had answers, an event to set before the server is ended."""
    doomed, stop = threading.Event(), threading.Event()
    busy = {writer: threading.Event() for writer in writers}
    with ThreadPoolExecutor(len(writers)) as pool:
        runs = [pool.submit(each.run, address, busy[each], doomed, stop) for each in writers]
        try:
            assert all(event.wait(60) for event in busy.values())
            yield doomed
        finally:
            stop.set()
    for run in runs:
        run.result()
