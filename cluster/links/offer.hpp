// The ticket for a tensor that waits on a member until others fetch it.
#pragma once

#include "cluster/etcd.hpp"
#include "roost/value.hpp"

namespace roost::cluster {

using AnyTensor = std::variant<Tensor, GpuTensor>;

/// It may be part of any message.
struct Offer {
  std::string node;
  Revision incarnation = 0;
  std::uint64_t number = 0;
  DType dtype = DType::float32;
  Shape shape;
  /// As that node numbers them. None for its host.
  std::optional<int> gpu;

  [[nodiscard]] std::size_t bytes() const { return byte_size(dtype, shape); }
};

}  // namespace roost::cluster
