// Products, sums and embedding bags of sparse inputs. Each is a `bag`.
#include "graph/ops/sparse.hpp"

#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Shape row_shape(const SparseVal& x) {
  return part(x.shape, 0, x.shape.size() - 1);
}

/// [rows, 1]: the sum of each row's `weights`.
Val row_sums(const SparseVal& rows, Val weights) {
  Builder& b = weights.builder();
  return bag(rows, full(b, weights.shape(), 0, DType::int64), weights,
             full(b, {1, 1}, 1, weights.dtype()));
}

Val ones_for(const SparseVal& x, DType dtype) {
  return full(x.values.builder(), x.values.shape(), 1, dtype);
}

Val as_matrix(Val table) {
  return reshape(table, {table.extent(0), product(part(table.shape(), 1))});
}

Val floats_of(const SparseVal& x) {
  if (!is_float(x.values.dtype())) {
    unsupported("the sparse input holds {}; Cast it to a float type", to_string(x.values.dtype()));
  }
  return widen(x.values);
}

Results embedding_bag(Call& c) {
  constexpr const char* mismatch = "the ids and the weights must have the same indices";
  const std::string_view mode = choice(c, "mode", {"sum", "mean", "sqrtn"});
  const Val table = real(with_least_rank("the table", c[0], 1));
  const SparseVal* ids = c.sparse(1);
  const SparseVal* weighted = c.sparse(2);
  if (ids == nullptr || (c.has(2) && weighted == nullptr)) {
    invalid("the ids and the weights must be sparse inputs");
  }

  const Val ones = ones_for(*ids, table.dtype());
  Val weights = ones;
  if (weighted != nullptr) {
    if (weighted->shape != ids->shape || weighted->values.shape() != ids->values.shape()) {
      invalid("{}", mismatch);
    }
    weights = require(cast(weighted->values, table.dtype()), equal(weighted->columns, ids->columns),
                      mismatch);
  }
  Val rows = bag(*ids, as_indices(ids->values), weights, as_matrix(table));
  if (weighted != nullptr) {
    const Val same_count = equal(row_sums(*ids, ones), row_sums(*weighted, ones));
    rows = require(rows, broadcast_to(same_count, rows.shape()), mismatch);
  }
  if (mode != "sum") {
    const Val total =
        mode == "mean" ? row_sums(*ids, weights) : map(Op::sqrt, row_sums(*ids, weights * weights));
    rows = where(equal(total, 0), 0, rows / total);
  }
  return reshape(cast(rows, c[0].dtype()), join(row_shape(*ids), part(table.shape(), 1)));
}

constexpr auto table = std::to_array<Operator>({{"EmbeddingBag", embedding_bag, 3}});

}  // namespace

Val sparse_product(const SparseVal& x, Val w) {
  if (w.rank() > 2) unsupported("a sparse input is multiplied only by a matrix or a vector");
  if (w.rank() == 0 || w.extent(0) != x.shape.back() || w.dtype() != x.values.dtype()) {
    invalid("cannot multiply sparse {} {} by {} {}", to_string(x.values.dtype()),
            to_string(x.shape), to_string(w.dtype()), to_string(w.shape()));
  }
  const Val rows = bag(x, x.columns, floats_of(x), as_matrix(widen(w)));
  return reshape(cast(rows, w.dtype()), join(row_shape(x), part(w.shape(), 1)));
}

Val sparse_sums(const SparseVal& x) {
  return reshape(row_sums(x, floats_of(x)), join(row_shape(x), {1}));
}

SparseVal with_values(SparseVal x, Val values) {
  x.values = values;
  return x;
}

Table sparse_operators() {
  return table;
}

}  // namespace roost::graph::ops
