// Where a shard lies in the tensor that it is a part of.
#pragma once

#include "graph/operator.hpp"

namespace roost::graph::ops {

/// `count` of `total` indices along one axis, from `first` on.
struct ShardRange {
  std::int64_t first;
  std::int64_t count;
  std::int64_t total;

  [[nodiscard]] bool holds(std::int64_t index) const {
    return index >= first && index < first + count;
  }
};

/// From the attributes `first` and `total`, for a shard that has `count`.
ShardRange shard_range(Call& c, std::int64_t count);

}  // namespace roost::graph::ops
