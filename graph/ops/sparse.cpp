// Products, sums and embedding bags of sparse inputs. Each is a `bag`.
#include "graph/ops/sparse.hpp"

#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Shape row_shape(const SparseVal& x) {
  return part(x.shape, 0, x.shape.size() - 1);
}

Val zero_ids(const SparseVal& x) {
  return full(x.values.builder(), x.values.shape(), 0, DType::int64);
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

/// [rows, 1]: whether `pooling` leaves a row any entry. Then a mean of ones is not 0.
Val has_entries(const SparseVal& ids, const BagWeights& weights, kernel::Pooling pooling) {
  using Mode = kernel::Pooling::Mode;
  const bool weights_count = pooling.prunes && pooling.mode != Mode::sum;
  const Val first_row = pooling.prunes ? minimum(as_indices(ids.values), 0) : zero_ids(ids);
  const auto* own = weights_count ? std::get_if<SparseVal>(&weights) : nullptr;
  const DType dtype =
      own != nullptr && own->values.dtype() == DType::float64 ? DType::float64 : DType::float32;
  return !equal(bag(ids, first_row, own != nullptr ? weights : BagWeights(),
                    full(ids.values.builder(), {1, 1}, 1, dtype), {Mode::mean, pooling.prunes}),
                0);
}

/// The part of the sums of a `bag` that the rows of one shard give. Negative ids count for nothing.
Val bag_part(const SparseVal& rows, Val ids, const BagWeights& weights, Val shard,
             const ShardRange& range) {
  const Val own = where(ids < range.first + range.count, ids - range.first, -1);
  return bag(rows, own, weights, shard, {kernel::Pooling::Mode::sum, true});
}

/// The same with `pooling`, for which each shard finds the divisor of the whole.
Val pooled_part(const SparseVal& ids, const SparseVal* weights, Val shard, const ShardRange& range,
                kernel::Pooling pooling) {
  using Mode = kernel::Pooling::Mode;
  Builder& b = shard.builder();
  const Val scales = weights != nullptr ? cast(weights->values, shard.dtype()) : Val();
  const auto weighted = [&](Val values) {
    return weights != nullptr ? BagWeights(with_values(*weights, values)) : BagWeights();
  };
  Val rows = as_indices(ids.values);
  if (pooling.prunes && pooling.mode != Mode::sum && weights != nullptr) {
    const Val aligned =
        pad_axis(scales, 0, 0, rows.size() - scales.size(), b.integer(0, shard.dtype()));
    rows = where(aligned > 0, rows, -1);
  }
  if (pooling.prunes) rows = maximum(rows, -1);
  rows = require(rows, (rows >= (pooling.prunes ? -1 : 0)) & (rows < range.total),
                 fmt::format("id {{}} is outside a table of {} rows", range.total));
  const Val sums = bag_part(ids, rows, weighted(scales), shard, range);
  if (pooling.mode == Mode::sum) return sums;

  const bool squares = pooling.mode == Mode::sqrtn;
  const Val total =
      bag(ids, minimum(rows, 0), weighted(squares && weights != nullptr ? scales * scales : scales),
          full(b, {1, 1}, 1, shard.dtype()), {Mode::sum, true});
  return where(equal(total, 0), 0, sums / (squares ? map(Op::sqrt, total) : total));
}

/// ShardBag's table is a shard, and its result a term of the whole's, with half floats widened.
Results embedding_bag(Call& c) {
  using Mode = kernel::Pooling::Mode;
  const std::string_view mode = choice(c, "mode", {"sum", "mean", "sqrtn"});
  const kernel::Pooling pooling{mode == "sum"    ? Mode::sum
                                : mode == "mean" ? Mode::mean
                                                 : Mode::sqrtn,
                                flag(c, "prune")};
  const std::int64_t default_id = c.integer("default_id", -1);
  const Val table = as_matrix(real(with_least_rank("the table", c[0], 1)));
  const SparseVal* ids = c.sparse(1);
  if (ids == nullptr || (c.has(2) && c.sparse(2) == nullptr)) {
    invalid("the ids and the weights must be sparse inputs");
  }
  const bool is_shard = c.op() == "ShardBag";
  const std::int64_t count = table.extent(0);
  const ShardRange range = is_shard ? shard_range(c, count) : ShardRange{0, count, count};
  const BagWeights weights = c.has(2) ? BagWeights(*c.sparse(2)) : BagWeights();
  Val rows = is_shard ? pooled_part(*ids, c.sparse(2), table, range, pooling)
                      : bag(*ids, as_indices(ids->values), weights, table, pooling);
  if (default_id < -1 || default_id >= range.total) {
    invalid("default_id {} is outside a table of {} rows", default_id, range.total);
  }
  if (range.holds(default_id)) {
    const Val fallback = slice(table, 0, default_id - range.first, 1);
    rows = where(has_entries(*ids, weights, pooling), rows, fallback);
  }
  return reshape(is_shard ? rows : cast(rows, c[0].dtype()),
                 join(row_shape(*ids), part(c[0].shape(), 1)));
}

constexpr auto table =
    std::to_array<Operator>({{"EmbeddingBag", embedding_bag, 3}, {"ShardBag", embedding_bag, 3}});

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

Val sparse_product_part(const SparseVal& x, Val shard, const ShardRange& range) {
  const Val rows = bag_part(x, x.columns, floats_of(x), as_matrix(widen(shard)), range);
  return reshape(rows, join(row_shape(x), part(shard.shape(), 1)));
}

Val sparse_sums(const SparseVal& x) {
  const Val values = floats_of(x);
  const Val one = full(values.builder(), {1, 1}, 1, values.dtype());
  return reshape(bag(x, zero_ids(x), values, one), join(row_shape(x), {1}));
}

SparseVal with_values(SparseVal x, Val values) {
  x.values = values;
  return x;
}

Table sparse_operators() {
  return table;
}

}  // namespace roost::graph::ops
