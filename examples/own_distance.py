"""Nearest rows under a formula of your own, computed over a table where it lies.

Roost's `search` is far quicker for l2, cosine and dot. A graph is for everything else: here the
Euclidean distance with a weight for each coordinate, from row norms, a matrix product and a root.
"""

import numpy as np

import roost

WIDTH = 64


def nearest_graph(table: str, k: int) -> roost.Graph:
    g = roost.Graph()
    queries = g.input("queries", "float32", ["n", WIDTH])
    weights, rows = g.key("weights"), g.key(table)
    vectors = rows["vector"]
    squares = (
        (queries * queries * weights).sum(axis=1, keepdims=True)
        + (vectors * vectors * weights).sum(axis=1)
        - 2 * ((queries * weights) @ vectors.T)
    )
    # Rounding can leave the square of a small distance below zero.
    distances = g.op("Max", squares, 0).sqrt()
    nearest, places = g.op("TopK", distances, [k], largest=0)
    g.output("ids", rows["id"][places])
    g.output("distances", nearest)
    return g


def main() -> None:
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.1, 2, WIDTH).astype(np.float32)
    vectors = rng.standard_normal((12_000, WIDTH), np.float32)
    queries = vectors[[5, 7000, 11_000]] + np.float32(0.1)

    with roost.open(":memory:") as db:
        db.put("weights", weights)
        db.put_graph("nearest", nearest_graph("gallery", k=3))
        gallery = db.create_table("gallery", dim=WIDTH)

        def show(when: str, live: range) -> None:
            ids = db.run("nearest", {"queries": queries})["ids"]
            exact = ((vectors[live] - queries[:, None]) ** 2 * weights).sum(axis=2)
            agrees = np.array_equal(ids, live.start + exact.argsort()[:, :3])
            print(f"{when}: {ids.tolist()}, {'as' if agrees else 'NOT as'} NumPy finds")

        gallery.upsert(range(10_000), vectors[:10_000])
        show("At first", range(10_000))
        gallery.delete(range(1000))
        gallery.upsert(range(10_000, 12_000), vectors[10_000:])
        show("After deletes and inserts", range(1000, 12_000))
        print(db.explain("nearest", {"queries": queries}))


if __name__ == "__main__":
    main()
