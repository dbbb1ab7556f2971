// The values that can be stored and sent: tensors, dense or sparse, and tuples of dense ones.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "roost/tensor.hpp"

namespace roost {

using Strings = std::vector<std::string>;

/// A dense, row-major array in the memory of one of this process's CUDA devices. It goes to and
/// from a node on the same machine without a copy through the host. As with a `Tensor`, a node
/// copies what it stores, and one in a reply belongs to the caller alone.
struct GpuTensor {
  DType dtype = DType::float32;
  Shape shape;
  /// The CUDA device's number in this process.
  int gpu = 0;
  /// The work that fills it must be complete before it is sent, and is when it is received.
  std::shared_ptr<void> data;

  [[nodiscard]] std::size_t bytes() const { return byte_size(dtype, shape); }
};

/// These wait for the copy, and throw `unavailable` where there is no GPU.
GpuTensor to_gpu(const Tensor& tensor, int gpu);
Tensor to_host(const GpuTensor& tensor);

struct Field {
  std::string name;
  std::variant<Tensor, GpuTensor> tensor;
};

/// Named fields that are written together. Each lies on the device or on the host by itself.
using Tuple = std::vector<Field>;

/// Entries in any order. Those that share an index add up.
struct Sparse {
  Tensor indices;  ///< [entries, rank], of any integer type
  Tensor values;   ///< [entries]
  Shape shape;     ///< Of the dense tensor that it stands for; at least one axis.

  /// Row `r` has the `ids` from `offsets[r]` up to `offsets[r + 1]` as its columns, with float32
  /// ones or `weights` as their values.
  static Sparse from_offsets(const Tensor& ids, const Tensor& offsets, std::int64_t width,
                             const std::optional<Tensor>& weights = {});
};

using Value = std::variant<Tensor, GpuTensor, Tuple, Sparse>;

}  // namespace roost
