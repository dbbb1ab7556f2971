"""Starts a Roost server, answers questions with an encoder and a search in one graph, and edits."""

import argparse
import statistics
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clients
import corpus
import roost

Array = NDArray[Any]
K = 3
QUESTIONS = [
    "play chess against the computer",
    "fly an aeroplane",
    "retouch my holiday photos",
    "keep copies of my files in case the disk dies",
    "look at the stars and planets",
    "read text aloud",
    "learn to type faster",
    "keep track of household spending",
    "compare DNA sequences",
    "write sheet music",
]
NEW_PACKAGES = {
    "rookery": "chess opponent that adapts to your play",
    "tailwind": "learn to pilot a small aeroplane",
}


@contextmanager
def server() -> Iterator[roost.Client]:
    with clients.server() as address, roost.connect(address) as db:
        device = db.stats()["devices"][0]
        print(f"Serving on {device['name']} ({device['description']})")
        yield db


def median_ms(call: Callable[[], object]) -> float:
    repeats = int(np.clip(0.5 / timeit.timeit(call, number=1), 3, 200))
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def compare(table: roost.Table, vectors: Array, queries: Array) -> None:
    """Times the search beside NumPy's usual one, and checks it against float64."""
    vectors, queries, k = np.asarray(vectors, "f4"), np.asarray(queries, "f4"), min(K, len(vectors))
    ours = median_ms(lambda: table.search(queries, k))
    half_norms = np.einsum("ij,ij->i", vectors, vectors) / 2
    theirs = median_ms(lambda: np.argpartition(half_norms - queries @ vectors.T, k - 1)[:, :k])
    print(f"\n{len(queries)} searches: Roost {ours:.2f} ms with the socket, NumPy {theirs:.2f} ms")

    parts = np.array_split(vectors, vectors.size // 1_000_000 + 1)
    for query, found in zip(queries.astype("f8"), table.search(queries, k).distances, strict=True):
        exact = np.concatenate([np.linalg.norm(part - query, axis=1) for part in parts])
        np.testing.assert_allclose(found, np.sort(exact)[:k], rtol=1e-5)
    print("The distances agree with a full scan in float64.")


def show(titles: list[str], ids: Any, distances: Any, label: Callable[[int], str]) -> None:
    for title, rows, lengths in zip(titles, ids, distances, strict=True):
        print(f"\n  {title}")
        for row, distance in zip(rows, lengths, strict=True):
            print(f"    {distance:8.3f}  {label(row):.86}")


def question_graph() -> roost.Graph:
    """Tokens, encoder, pooling, normalisation and search: only the hits come back."""
    g = roost.Graph()
    vector = g.call("embed", ids=g.input("ids"), mask=g.input("mask"))["vector"]
    ids, distances = g.search("packages", vector, k=K)
    g.output("ids", ids)
    g.output("distances", distances)
    return g


def search_packages() -> None:
    packages = corpus.load()
    vectors = packages["vectors"]
    texts = [*zip(packages["name"], packages["description"], strict=True), *NEW_PACKAGES.items()]

    with server() as db:
        table = db.create_table("packages", vectors.shape[1], columns={"section": "string"})
        table.upsert(np.arange(len(vectors)), vectors, section=packages["section"])
        print(f"Loaded {len(table):,} descriptions of Debian packages, {vectors.shape[1]} wide")
        encode = corpus.Encoder(db)
        db.put_graph("ask", question_graph())

        def ask(questions: list[str]) -> None:
            hits = db.run("ask", encode.tokens(questions))
            show(questions, hits["ids"], hits["distances"], lambda row: ": ".join(texts[row]))

        ask(QUESTIONS)
        one = encode.tokens(QUESTIONS[:1])
        print(f"\nFrom tokens to hits in one call: {median_ms(lambda: db.run('ask', one)):.2f} ms")
        compare(table, vectors, encode(QUESTIONS))

        deleted = table.delete(where=table["section"] == "games")
        new_ids = np.arange(len(vectors), len(texts))
        table.upsert(new_ids, encode(list(NEW_PACKAGES.values())), section="new")
        print(f"\nDeleted {deleted:,} rows where section == 'games'", end="")
        print(f" and inserted {' and '.join(NEW_PACKAGES)}, which leaves {len(table):,}")
        ask(QUESTIONS[:2])


def search_file(path: str) -> None:
    try:
        vectors = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {path!r} as a .npy file: {error}")
    if vectors.ndim != 2 or vectors.size == 0:
        sys.exit(f"{path!r} has shape {vectors.shape}; the demo needs [rows, width].")
    rows, width = vectors.shape
    asked = np.unique(np.linspace(0, rows - 1, 10).astype(int))
    titles, queries = [f"nearest to row {row}" for row in asked], vectors[asked]

    with server() as db:
        table = db.create_table("vectors", width, columns={"odd": "bool"})
        for ids in np.array_split(np.arange(rows), vectors.size // 4_000_000 + 1):
            table.upsert(ids, vectors[ids], odd=ids % 2 == 1)
        print(f"Loaded {len(table):,} vectors, {width} wide")
        hits = table.search(queries, K)
        show(titles, hits.ids, hits.distances, "id {}".format)
        compare(table, vectors, queries)

        deleted = table.delete(where=table["odd"] == True)  # noqa: E712 (this builds a condition)
        table.upsert([rows], vectors[:1], odd=False)
        print(f"\nDeleted {deleted:,} rows where odd, and inserted a copy of row 0 as id {rows}")
        hits = table.search(queries[:2], K)
        show(titles[:2], hits.ids, hits.distances, "id {}".format)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="demo", description=__doc__)
    parser.add_argument("file", nargs="?", help="a .npy file of your own vectors, [rows, width]")
    file = parser.parse_args().file
    try:
        search_packages() if file is None else search_file(file)
    except roost.Error as error:
        sys.exit(f"{error.kind}: {error}")
