// A member's GPUs, as its links use them. Tests bring their own.
#pragma once

#include "roost/value.hpp"

namespace roost::cluster {

/// Any thread may call these. They may wait for a GPU, so the loop must not.
class Gpus {
 public:
  virtual ~Gpus() = default;

  virtual Tensor to_host(const GpuTensor& tensor) = 0;
  virtual GpuTensor to_gpu(const Tensor& tensor, int gpu) = 0;
  virtual GpuTensor clone(const GpuTensor& tensor, int gpu) = 0;
};

/// It loads nothing until it is used.
std::shared_ptr<Gpus> cuda_gpus();

}  // namespace roost::cluster
