"""What stands for the parts of a sparse input, and for each step from them to an embedding bag.

TensorFlow traces a lookup to dozens of operations on indices and values. Their results have a size
that depends on the data, and never enter the graph: only the bag that they add up to does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from roost._graph import GraphValue
from roost._tf_node import Refusal, Traced

# Entries are kept if they pass these: each is "GreaterEqual" or "Greater" than 0, and its subject.
Tests: TypeAlias = frozenset[tuple[str, object]]


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    tensor: GraphValue
    rank: int


@dataclass(frozen=True)
class Indices(Traced):
    source: Input
    is_matrix: bool  # By itself, or with all axes but the last merged.
    tests: Tests = frozenset()
    is_filled: bool = False  # Each empty row has been given an entry.


@dataclass(frozen=True)
class RowNumbers(Traced):
    indices: Indices


@dataclass(frozen=True)
class Columns(Traced):
    indices: Indices
    is_unique: bool = False


@dataclass(frozen=True, eq=False)
class Entries(Traced):
    """The values of `tensor`, which has the indices of `source`."""

    source: Input
    tensor: GraphValue
    subject: object  # The same for values that differ only in type.
    tests: Tests = frozenset()
    fill: float | None = None
    is_unique: bool = False
    is_squared: bool = False


@dataclass(frozen=True)
class Inverse(Traced):
    """The place of each id among the unique ones."""

    unique: Entries | Columns


class EntriesShape(Traced):
    """The number of entries, perhaps followed by ones."""


@dataclass(frozen=True)
class Passing(Traced):
    """Which entries pass the tests: as bools, or as their places."""

    tests: Tests
    are_places: bool = False


@dataclass(frozen=True)
class EmptyRows(Traced):
    indices: Indices


@dataclass(frozen=True)
class Extents(Traced):
    """The input's `dense_shape`. A graph that leaves the last alone batches any widths."""

    source: Input
    dtype: str = "int64"

    @property
    def dense(self) -> GraphValue:
        tensor = self.source.tensor
        return GraphValue.astype(tensor.graph.op("Shape", tensor), self.dtype)

    @property
    def leading(self) -> GraphValue:
        tensor = self.source.tensor
        return GraphValue.astype(tensor.graph.op("Shape", tensor, end=-1), self.dtype)


@dataclass(frozen=True)
class Width(Traced):
    extents: Extents

    @property
    def dense(self) -> GraphValue:
        return self.extents.dense[-1]


@dataclass(frozen=True, eq=False)
class MatrixShape(Traced):
    rows: GraphValue
    width: Width

    @property
    def dense(self) -> GraphValue:
        shape: GraphValue = self.rows.graph.op(
            "Concat", self.rows[None], self.width.dense[None], axis=0
        )
        return shape


@dataclass(frozen=True, eq=False)
class Looked(Traced):
    """A row of `table` for each id, perhaps times its weight."""

    table: GraphValue
    ids: Entries | Columns
    weights: Entries | None = None


@dataclass(frozen=True, eq=False)
class Total(Traced):
    """The sum of each row's weights or their squares, or the root of that."""

    weights: Entries
    rows: Indices
    is_root: bool = False


@dataclass(frozen=True, eq=False)
class Bag(Traced):
    looked: Looked
    rows: Indices
    mode: str = "sum"
    empty_is_zero: bool = False

    @cached_property
    def dense(self) -> GraphValue:
        table, ids, source = self.looked.table, self.looked.ids, self.rows.source
        pooled = self._product(ids) if isinstance(ids, Columns) else self._lookup(ids)
        pooled.named(f"lookup of {source.name}")
        if source.rank == 2:
            return pooled
        g = table.graph
        return pooled.reshape(g.op("Concat", [-1], g.op("Shape", table, start=1), axis=0))

    def _product(self, ids: Columns) -> GraphValue:
        """This is how Keras multiplies a sparse input."""
        weights = self.looked.weights
        if weights is None or weights.source is not self.rows.source or ids.indices != self.rows:
            raise Refusal("a lookup by columns must be weighted by the same tensor's values")
        if weights.tests or self.rows.tests or weights.fill or self.mode != "sum":
            raise Refusal("a lookup by columns must be a plain sum")
        return weights.tensor @ self.looked.table

    def _lookup(self, ids: Entries) -> GraphValue:
        weights, rows = self.looked.weights, self.rows
        parts = [ids] if weights is None else [ids, weights]
        pruned = {("GreaterEqual", ids.subject)}
        if weights is not None and self.mode != "sum":
            pruned.add(("Greater", weights.subject))
        if (
            all(part.source is not rows.source for part in parts)
            or any((p.tests, p.fill is not None) != (rows.tests, rows.is_filled) for p in parts)
            or (rows.tests and rows.tests != pruned)
            or (weights is not None and weights.fill not in (None, 1))
            or (ids.fill is not None and ids.fill < 0)
        ):
            raise Refusal("only the entries that safe_embedding_lookup_sparse drops or adds may be")
        bag: GraphValue = ids.tensor.graph.op(
            "EmbeddingBag",
            self.looked.table,
            *(part.tensor for part in parts),
            mode=self.mode,
            prune=bool(rows.tests),
            default_id=None if self.empty_is_zero else ids.fill,
        )
        return bag
