// Numbers as cells, whose unsigned order is that of the numbers. A comparison is then a range.
#pragma once

#include <optional>

#include "device/table_view.hpp"
#include "roost/condition.hpp"
#include "roost/tensor.hpp"

namespace roost {

/// Writes `count` cells `stride` apart, repeating a lone value.
void encode_cells(const Tensor& values, Cell* cells, std::size_t count, std::size_t stride);

Tensor decode_cells(DType dtype, const Cell* cells, std::size_t count, std::size_t stride);

struct CellRange {
  Cell low;
  Cell high;
};

/// The cells of a column that stand in relation `op` to a number; nothing if none can. As in NumPy,
/// the number is first rounded to the type of a float column. `op` is neither `not_equal` nor a
/// connective.
std::optional<CellRange> matching_cells(DType dtype, Operator op, long double number);

}  // namespace roost
