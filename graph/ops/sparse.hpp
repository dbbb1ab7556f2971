// What operators do with a sparse input, which is never made dense.
#pragma once

#include "graph/ops/shards.hpp"

namespace roost::graph::ops {

/// `x` [..., k] times `w` [k, n] or [k].
Val sparse_product(const SparseVal& x, Val w);

/// The term of such a product that some rows of `w` give. Half floats give float32.
Val sparse_product_part(const SparseVal& x, Val shard, const ShardRange& range);

/// Along the last axis, which stays. Half floats give float32.
Val sparse_sums(const SparseVal& x);

/// The same entries, with other values.
SparseVal with_values(SparseVal x, Val values);

}  // namespace roost::graph::ops
