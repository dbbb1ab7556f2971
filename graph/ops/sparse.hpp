// What operators do with a sparse input, which is never made dense.
#pragma once

#include "graph/builder.hpp"

namespace roost::graph::ops {

/// `x` [..., k] times `w` [k, n] or [k].
Val sparse_product(const SparseVal& x, Val w);

/// Along the last axis, which stays. Half floats give float32.
Val sparse_sums(const SparseVal& x);

/// The same entries, with other values.
SparseVal with_values(SparseVal x, Val values);

}  // namespace roost::graph::ops
