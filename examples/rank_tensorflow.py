"""Trains a TensorFlow ranker of several SparseTensors, and serves it to many clients at once."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

import clients
import roost

ITEMS, WORDS, TAGS, CROSSES, CONTEXT = 20_000, 5000, 300, 100_000, 4
Features = dict[str, Any]

SIGNATURE = {
    "history": tf.SparseTensorSpec([None, None], tf.int64),
    "recency": tf.SparseTensorSpec([None, None], tf.float32),  # The weights of "history".
    "query": tf.SparseTensorSpec([None, None], tf.int64),
    "tags": tf.SparseTensorSpec([None, None], tf.int64),  # May be empty, and -1 means unknown.
    "crosses": tf.SparseTensorSpec([None, CROSSES], tf.float32),
    "context": tf.TensorSpec([None, CONTEXT], tf.float32),
}


class Ranker:
    """Wide and deep."""

    def __init__(self) -> None:
        self.items, self.words, self.tags, self.wide = self.tables = [
            tf.Variable(tf.random.normal(shape, stddev=0.1))
            for shape in [(ITEMS, 32), (WORDS, 16), (TAGS, 8), (CROSSES, 1)]
        ]
        self.deep = keras.Sequential(
            [
                keras.Input([2 * 32 + 2 * 16 + 8 + CONTEXT]),
                keras.layers.Dense(256, activation="relu"),
                keras.layers.LayerNormalization(),
                keras.layers.Dense(1),
            ]
        )

    @tf.function(input_signature=[SIGNATURE])  # type: ignore[untyped-decorator]
    def score(self, features: Features) -> Features:
        history, recency, query = features["history"], features["recency"], features["query"]
        pooled = [
            tf.nn.embedding_lookup_sparse(self.items, history, recency, combiner="mean"),
            tf.nn.embedding_lookup_sparse(self.items, history, recency, combiner="sum"),
            tf.nn.embedding_lookup_sparse(self.words, query, None, combiner="sqrtn"),
            tf.nn.embedding_lookup_sparse(self.words, query, None, combiner="mean"),
            tf.nn.safe_embedding_lookup_sparse(self.tags, features["tags"], combiner="sum"),
        ]
        deep = self.deep(tf.concat([*pooled, features["context"]], axis=1))
        wide = tf.sparse.sparse_dense_matmul(features["crosses"], self.wide)
        return {"score": tf.sigmoid(deep + wide)}


def draw_lists(rng: np.random.Generator, rows: int, counts: range, ids: range) -> Any:
    """As wide as its longest row, like what `tf.io.parse_example` gives."""
    lengths = rng.choice(counts, rows)
    indices = np.argwhere(np.arange(lengths.max()) < lengths[:, None])
    values = rng.integers(ids.start, ids.stop, len(indices))
    return tf.SparseTensor(indices, values, [rows, lengths.max()])


def draw(rng: np.random.Generator, rows: int) -> Features:
    history = draw_lists(rng, rows, range(1, 40), range(ITEMS))
    crossed = np.stack([np.arange(rows).repeat(3), rng.integers(CROSSES, size=3 * rows)], axis=1)
    return {
        "history": history,
        "recency": history.with_values(rng.random(len(history.values), np.float32)),
        "query": draw_lists(rng, rows, range(1, 6), range(WORDS)),
        "tags": draw_lists(rng, rows, range(4), range(-1, TAGS)),
        "crosses": tf.SparseTensor(crossed, np.ones(3 * rows, np.float32), [rows, CROSSES]),
        "context": rng.standard_normal((rows, CONTEXT), np.float32),
    }


def train(rng: np.random.Generator) -> Ranker:
    ranker = Ranker()
    variables = [*ranker.tables, *ranker.deep.trainable_variables]
    optimizer = keras.optimizers.SGD(0.1)
    for _ in range(30):
        features = draw(rng, 256)
        clicked = features["context"][:, :1] > features["context"][:, 1:2]
        with tf.GradientTape() as tape:
            loss = keras.losses.BinaryCrossentropy()(clicked, ranker.score(features)["score"])
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    print(f"Trained to a loss of {float(loss):.3f}.")
    return ranker


def main() -> None:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    ranker = train(rng)
    requests = [draw(rng, 1 + number % 3) for number in range(480)]
    expected = [ranker.score(features)["score"].numpy() for features in requests]
    with clients.server() as address:
        with roost.connect(address) as db:
            # So small a model keeps up with these clients one by one, unless it waits for them.
            db.put_graph("ranker", roost.from_tensorflow(ranker.score), max_delay=0.02)
        clients.compare(address, requests, expected)


if __name__ == "__main__":
    main()
