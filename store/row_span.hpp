// The rows that a slice picks.
#pragma once

#include <algorithm>

#include "core/fail.hpp"
#include "roost/request.hpp"

namespace roost {

struct RowSpan {
  std::int64_t first;
  std::int64_t count;
  std::int64_t step;
};

inline RowSpan resolve(const Slice& slice, const Shape& shape) {
  if (shape.empty()) invalid("a tensor of shape [] has no rows");
  if (slice.step == 0) invalid("the step of a slice cannot be 0");
  const std::int64_t rows = shape[0];
  const bool forward = slice.step > 0;
  const auto end = [&](std::optional<std::int64_t> given, bool is_low) -> std::int64_t {
    const std::int64_t low = forward ? 0 : -1;
    if (!given) return is_low ? low : low + rows;
    return std::clamp(*given < 0 ? *given + rows : *given, low, low + rows);
  };
  const std::int64_t first = end(slice.start, forward);
  const std::int64_t reach = end(slice.stop, !forward) - first;
  if (reach == 0 || (reach > 0) != forward) return {0, 0, 1};
  const std::int64_t count = 1 + (reach + (forward ? -1 : 1)) / slice.step;
  return {first, count, count == 1 ? 1 : slice.step};
}

}  // namespace roost
