// Checks sparse tensors, and orders their entries by row.
#pragma once

#include "roost/value.hpp"

namespace roost {

/// Throws `invalid` if the parts do not fit together, or naming the first index out of range.
void check_sparse(const Sparse& sparse);

/// Rows run along all axes but the last. Entries keep their order within a row.
struct SparseRows {
  Tensor offsets;  ///< int64 [rows + 1]
  Tensor columns;  ///< int64 [capacity]
  Tensor values;   ///< [capacity]
};

/// Checks it too. There are `rows` and `capacity`, at least as many as it needs, the rest zeros.
SparseRows to_rows(const Sparse& sparse, std::int64_t rows, std::int64_t capacity);

}  // namespace roost
