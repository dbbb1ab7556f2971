"""Independent float64 answers, and the checks that hold Roost's answers to them."""

import contextlib

import numpy as np
import pytest

import roost

METRICS = ["l2", "cosine", "dot"]
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
]


class Foreign:
    """An array that can be read only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Legacy(Foreign):
    """The same, from before DLPack had versions."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@contextlib.contextmanager
def fails(kind, match=None):
    with pytest.raises(roost.Error, match=match) as caught:
        yield
    assert caught.value.kind == kind, caught.value


def device_totals(stats):
    """Each counter, summed over the devices, since a cluster may work on any of its own."""
    counters = [name for name, value in stats["devices"][0].items() if isinstance(value, int)]
    return {name: sum(device[name] for device in stats["devices"]) for name in counters}


def assert_same(actual, expected):
    """The same type, shape and bits."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def random_bits(rng, shape, dtype):
    """An array in which any value of the type may occur, NaNs too."""
    size = (*shape[:-1], shape[-1] * np.dtype(dtype).itemsize)
    return rng.integers(0, 2 if dtype == "bool" else 256, size).astype(np.uint8).view(dtype)


def distances(queries, rows, metric):
    """The matrix of distances, and the error that is promised for each."""
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "l2":
        exact = np.linalg.norm(queries[:, None] - rows, axis=2)
        return exact, 1e-5 * exact
    norms = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(rows, axis=1))
    if metric == "dot":
        return queries @ rows.T, 1e-5 * norms
    exact = 1 - queries @ rows.T / norms
    return exact, 1e-5 * np.abs(exact) + 5e-7


def assert_nearest(hits, queries, ids, rows, metric, k):
    """`hits` are the `k` best of `rows`, in order, up to rounding."""
    exact, error = distances(queries, rows, metric)
    position = {row_id: i for i, row_id in enumerate(np.asarray(ids).tolist())}
    sign = -1 if metric == "dot" else 1
    assert len(hits) == len(queries)
    for q, (found, values) in enumerate(zip(hits.ids, hits.distances, strict=True)):
        chosen = [position[row_id] for row_id in found.tolist()]
        assert len(set(chosen)) == len(chosen) == min(k, len(position))
        assert np.all(np.abs(values - exact[q, chosen]) <= error[q, chosen])
        ranked = list(zip((sign * values).tolist(), found.tolist(), strict=True))
        assert ranked == sorted(ranked)
        if ranked:
            assert np.all(np.delete(sign * exact[q] + error[q], chosen) >= ranked[-1][0])
