"""Sparse tensors: Roost's own, and those of SciPy, PyTorch and TensorFlow."""

import operator
from collections.abc import Iterable
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from roost import _native
from roost._error import Error
from roost._values import Array, Values, converting, is_torch, to_array, to_typed

Triple: TypeAlias = tuple[Array, Array, tuple[int, ...]]


class Sparse:
    """TensorFlow's triple: `indices` [entries, axes], `values` [entries] and `dense_shape`.

    Entries may come in any order, and those that share an index add up. The arrays are not copied,
    and the indices are checked where the tensor is used. A list of Python's floats is float32.
    """

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(self, indices: Values, values: Values, dense_shape: Iterable[int]) -> None:
        self.dense_shape: tuple[int, ...] = converting(_to_shape, dense_shape, "dense_shape")
        self.values = to_typed(values, "the values of a sparse tensor")
        self.indices = to_array(indices, "the indices of a sparse tensor")
        axes = len(self.dense_shape)
        if self.indices.shape == (0,):
            self.indices = np.empty((0, axes), np.int64)
        elif self.indices.ndim == 1 and axes == 1:
            self.indices = self.indices.reshape(-1, 1)

    @classmethod
    def from_offsets(
        cls,
        ids: Values,
        offsets: Values,
        width: int,
        weights: Values | None = None,
        *,
        include_last_offset: bool = True,
    ) -> Self:
        """A matrix whose row `r` has the columns `ids[offsets[r]:offsets[r + 1]]`.

        Their values are `weights`, or float32 ones. `offsets` ends with `len(ids)`, unless
        `include_last_offset` is false, which is the default of `torch.nn.EmbeddingBag`.
        """
        ids, offsets = to_array(ids, "ids"), to_array(offsets, "offsets")
        if not include_last_offset and offsets.ndim == 1:
            offsets = to_array([*offsets.tolist(), ids.size], "offsets")
        values = None if weights is None else to_typed(weights, "weights")
        return cls(*_native.from_offsets(ids, offsets, width, values))

    def to_dense(self) -> Array:
        """The array that it stands for."""
        coordinates = self._coordinates()
        dense = np.zeros(self.dense_shape, self.values.dtype)
        np.add.at(dense, coordinates, self.values)
        return dense

    def to_scipy(self) -> Any:
        """A `scipy.sparse.coo_array` of the same entries."""
        from scipy.sparse import coo_array

        return coo_array((self.values, self._coordinates()), shape=self.dense_shape)

    def _coordinates(self) -> tuple[Array, ...]:
        triple = _from_triple(self)
        _native.check_sparse(triple)
        return tuple(triple[0].astype(np.int64, copy=False).T)

    def __repr__(self) -> str:
        shape = list(self.dense_shape)
        return f"<roost.Sparse {self.values.dtype} {shape} with {self.values.size} entries>"


class _SciPySparse(Protocol):
    def tocoo(self) -> Any: ...


class _HasTriple(Protocol):
    @property
    def dense_shape(self) -> Any: ...


SparseValues: TypeAlias = Sparse | _SciPySparse | _HasTriple


def to_triple(value: Any, what: str) -> Triple | None:
    """The parts of any library's sparse tensor, or `None` if `value` is something else."""
    if hasattr(value, "dense_shape"):
        return converting(_from_triple, value, what)
    if hasattr(value, "tocoo"):
        return converting(_from_scipy, value, what)
    if is_torch(value, "Tensor") and str(value.layout).startswith("torch.sparse"):
        return converting(_from_torch, value, what)
    return None


def _to_shape(extents: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, extents))


def _triple(indices: Any, values: Any, shape: Any) -> Triple:
    sparse = Sparse(indices, values, shape)
    return sparse.indices, sparse.values, sparse.dense_shape


def _from_triple(value: Any) -> Triple:
    return _triple(value.indices, value.values, value.dense_shape)


def _from_rows(columns: Any, offsets: Any, width: int, values: Any) -> Triple:
    return _native.from_offsets(
        to_array(columns, "the columns"),
        to_array(offsets, "the offsets"),
        width,
        to_array(values, "the values"),
    )


def _from_scipy(value: Any) -> Triple:
    # `tocoo` takes longer than a small run.
    if getattr(value, "format", None) == "csr" and value.ndim == 2:
        end = value.indptr[-1]
        return _from_rows(value.indices[:end], value.indptr, value.shape[1], value.data[:end])
    entries = value.tocoo()
    coordinates = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return _triple(np.stack(coordinates, axis=1), entries.data, entries.shape)


def _from_torch(value: Any) -> Triple:
    value = value.detach()
    if value.dense_dim() > 0:
        raise Error("unsupported", "a sparse tensor's entries must be single values, not arrays")
    if str(value.layout) == "torch.sparse_csr" and value.ndim == 2:
        return _from_rows(value.col_indices(), value.crow_indices(), value.shape[1], value.values())
    entries = value if value.is_sparse else value.to_sparse_coo()
    # `indices` and `values` would need it coalesced, which sorts it.
    return _triple(entries._indices().T, entries._values(), entries.shape)
