"""`gallery`: all distances, a search of some rows, and rounds of search, delete and insert."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from dataset import Array, Dataset, Spec, loaded
from harness import Bench, Call, Peer
from peers import Flat, faiss, faiss_ways, host_to_host, torch_ways

K = 10
CHANGED = 10  # Rows deleted, and inserted, in a round.
GROUP = 3

Tensors = tuple[torch.Tensor, ...]
Delete = Callable[[Array], object]
Insert = Callable[[Array, Array], object]


def race_distances(bench: Bench, work: str, dataset: Dataset, queries: Array) -> None:
    flat, rows = Flat(dataset), dataset.spec.rows

    def prepare(rows_first: bool, graph: bool) -> Call:
        score = flat.scorer(len(queries), rows, rows_first)

        def compute(q: torch.Tensor) -> Tensors:
            return (flat.distances(q, score(q, flat.vectors, flat.bias)),)

        return host_to_host(compute, flat.device, graph, queries)

    def check(ours: tuple[Array, Array], theirs: tuple[Array] | None) -> None:
        ids, matrix = ours
        if theirs is None:
            np.testing.assert_array_equal(ids, np.arange(rows))
            exact = dataset.exact(queries, np.tile(ids, (len(queries), 1)))
            np.testing.assert_allclose(matrix, exact, 1e-5)
        else:
            np.testing.assert_allclose(theirs[0], matrix, 1e-3)

    ways = torch_ways(dataset, queries)
    peers = (("PyTorch", way, partial(prepare, *how)) for way, *how in ways)
    bench.race("gallery", work, 2, partial(dataset.table.distances, queries), peers, check)


def race_subset(bench: Bench, work: str, dataset: Dataset, queries: Array, by_ids: bool) -> None:
    """The peer's ids are its row numbers, so it is spared a look-up that Roost makes."""
    flat, table = Flat(dataset), dataset.table
    ids = dataset.random.permutation(np.flatnonzero(dataset.groups == GROUP))
    groups = torch.tensor(dataset.groups, device=flat.device)
    inputs = (queries, ids) if by_ids else (queries,)
    bias: torch.Tensor = flat.bias

    def gathering(rows_first: bool, graph: bool) -> Call:
        score = flat.scorer(len(queries), len(ids), rows_first)
        gathered = torch.empty(len(ids), dataset.spec.width, device=flat.device)

        def compute(q: torch.Tensor, *given: torch.Tensor) -> Tensors:
            rows = given[0] if given else (groups == GROUP).nonzero()[:, 0]
            torch.index_select(flat.vectors, 0, rows, out=gathered)
            found, distances = flat.best(q, score(q, gathered, bias[rows]), K)
            return rows[found], distances

        return host_to_host(compute, flat.device, graph, *inputs)

    def masking(rows_first: bool, graph: bool) -> Call:
        score = flat.scorer(len(queries), dataset.spec.rows, rows_first)

        def compute(q: torch.Tensor) -> Tensors:
            masked = bias.masked_fill(groups != GROUP, -torch.inf)
            return flat.best(q, score(q, flat.vectors, masked), K)

        return host_to_host(compute, flat.device, graph, queries)

    def peers() -> Iterator[Peer]:
        for way, rows_first, graph in torch_ways(dataset, queries):
            if by_ids or not graph:  # `nonzero` waits for the device, which no graph can.
                yield "PyTorch", f"gather, {way}", partial(gathering, rows_first, graph)
            if not by_ids:
                yield "PyTorch", f"mask, {way}", partial(masking, rows_first, graph)

    def ours() -> Any:
        if by_ids:
            return table.search(queries, K, ids=ids)
        return table.search(queries, K, where=table["group"] == GROUP)

    bench.race("gallery", work, 3, ours, peers(), partial(dataset.check_hits, queries))


def rounds(dataset: Dataset, search: Call, delete: Delete, insert: Insert) -> Call:
    """Each call searches, deletes some rows, and inserts their vectors under new ids.

    So the nearest vectors stay the same, however many rounds a contestant has had.
    """
    rows = dataset.spec.rows
    turns = min(rows // CHANGED, 1000)
    victims = np.random.default_rng(1).choice(rows, (turns, CHANGED), replace=False)
    vectors = dataset.take(victims).cpu().numpy()
    steps = itertools.count()

    def call() -> Any:
        lap, turn = divmod(next(steps), turns)
        hits, ids = search(), victims[turn] + lap * rows
        delete(ids)
        insert(ids + rows, vectors[turn])
        return hits

    return call


def reusing_slots(dataset: Dataset, queries: Array, rows_first: bool, graph: bool) -> Call:
    """PyTorch with a table written around it: a deleted row is masked, and later overwritten."""
    flat, rows = Flat(dataset), dataset.spec.rows
    bias: torch.Tensor = flat.bias
    id_of, slot_of, free = np.arange(rows), dict[int, int](), list[int]()
    slots, fresh = np.arange(CHANGED), dataset.take(np.arange(CHANGED)).cpu().numpy()

    def mask(where: torch.Tensor) -> Tensors:
        bias.index_fill_(0, where, -torch.inf)
        return ()

    def overwrite(where: torch.Tensor, vectors: torch.Tensor) -> Tensors:
        flat.vectors.index_copy_(0, where, vectors)
        bias.index_copy_(0, where, vectors.square().sum(1).mul_(-0.5))
        return ()

    # Setting each up runs it, and the second undoes the first.
    run_mask = host_to_host(mask, flat.device, graph, slots)
    run_overwrite = host_to_host(overwrite, flat.device, graph, slots, fresh)
    run_search = flat.torch_search(queries, K, rows_first, graph)

    def search() -> tuple[Array, Array]:
        found, distances = run_search()
        return id_of[found], distances

    def delete(ids: Array) -> None:
        free.extend(slot_of.pop(each, each) for each in ids.tolist())
        slots[:] = free
        run_mask()

    def insert(ids: Array, vectors: Array) -> None:
        slots[:], fresh[:], id_of[free] = free, vectors, ids
        slot_of.update(zip(ids.tolist(), free, strict=True))
        free.clear()
        run_overwrite()

    return rounds(dataset, search, delete, insert)


def compacting(dataset: Dataset, queries: Array) -> Call:
    """PyTorch as it is usually used: a delete and an insert each make a new tensor."""
    flat = Flat(dataset)
    score = flat.scorer(len(queries), dataset.spec.rows, rows_first=False)
    state: list[Any] = [
        torch.arange(len(flat.vectors), device=flat.device),
        flat.vectors,
        flat.bias,
    ]

    def compute(q: torch.Tensor) -> Tensors:
        found, distances = flat.best(q, score(q, *state[1:]), K)
        return state[0][found], distances

    def delete(ids: Array) -> None:
        kept = torch.isin(state[0], torch.tensor(ids, device=flat.device), invert=True).nonzero()
        state[:] = [each.index_select(0, kept[:, 0]) for each in state]

    def insert(ids: Array, vectors: Array) -> None:
        new = [torch.tensor(each, device=flat.device) for each in (ids, vectors)]
        new.append(new[1].square().sum(1).mul_(-0.5))
        state[:] = [torch.cat(pair) for pair in zip(state, new, strict=True)]

    return rounds(dataset, host_to_host(compute, flat.device, False, queries), delete, insert)


def faiss_rounds(dataset: Dataset, queries: Array, blas: bool) -> Call:
    index = faiss.IndexIDMap(faiss.IndexFlatL2(dataset.spec.width))
    index.add_with_ids(dataset.vectors.numpy(), np.arange(dataset.spec.rows))
    search = Flat(dataset).faiss_search(index, queries, K, blas)
    return rounds(dataset, search, index.remove_ids, lambda ids, x: index.add_with_ids(x, ids))


def race_rounds(bench: Bench, work: str, dataset: Dataset, queries: Array) -> None:
    table = dataset.table

    def delete(ids: Array) -> None:
        deleted = table.delete(ids)
        assert deleted == CHANGED

    def peers() -> Iterator[Peer]:
        for way, *how in torch_ways(dataset, queries):
            yield "PyTorch", f"slots, {way}", partial(reusing_slots, dataset, queries, *how)
        yield "PyTorch compacting", "q@x", partial(compacting, dataset, queries)
        for way, blas in faiss_ways(queries).items() if faiss and not bench.gpu else ():
            yield "FAISS", way, partial(faiss_rounds, dataset, queries, blas)

    search, insert = partial(table.search, queries, K), partial(table.upsert, group=0)
    ours = rounds(dataset, search, delete, insert)
    bench.race("gallery", work, 3, ours, peers(), partial(dataset.check_hits, queries))


# Each with its table sizes. Rounds come last, because they change the ids.
RACES: dict[str, tuple[Callable[[Bench, str, Dataset, Array], None], list[int]]] = {
    "distances": (race_distances, [30_000]),
    "tenth by ids": (partial(race_subset, by_ids=True), [1_000_000]),
    "tenth by where": (partial(race_subset, by_ids=False), [1_000_000]),
    "round": (race_rounds, [30_000, 1_000_000]),
}


def run(bench: Bench) -> None:
    kinds = [data for data in bench.data or ["gaussian"] if data != "real"]
    sizes = bench.rows or [30_000, 1_000_000]
    for rows, data, count in itertools.product(sizes, kinds, bench.queries or [10]):
        spec = Spec(data, rows)
        races = {
            work: race
            for name, (race, usual) in RACES.items()
            if bench.only in (work := f"{spec} q={count} {name}")
            and (rows in usual or rows not in RACES["round"][1])
        }
        if not races:
            continue
        with bench.attempt(f"gallery {spec}"), loaded(bench, spec, grouped=True) as dataset:
            queries = dataset.source.queries(count)
            for work, race in races.items():
                race(bench, work, dataset, queries)
