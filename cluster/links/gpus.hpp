// A member's GPUs, as its links use them. Tests bring their own.
#pragma once

#include "cluster/links/site.hpp"
#include "cluster/loop.hpp"
#include "device/nccl.hpp"
#include "roost/value.hpp"

namespace roost::cluster {

/// After each of the first three, a tensor takes the members' connection instead.
struct NcclTimes {
  /// To wait for a GPU that is in other transfers.
  Duration turn = std::chrono::seconds(2);
  /// For a transfer, which also gets 10 ns for each byte.
  Duration transfer = std::chrono::seconds(5);
  /// More, for the first of a communicator.
  Duration connect = std::chrono::seconds(15);
  /// Before two GPUs try again, if that first one failed.
  Duration pause = std::chrono::seconds(60);
};

/// Any thread may call these. They may wait for a GPU, so the loop must not.
class Gpus {
 public:
  virtual ~Gpus() = default;

  virtual GpuTensor allocate(DType dtype, Shape shape, int gpu) = 0;
  virtual Tensor to_host(const GpuTensor& tensor) = 0;
  virtual GpuTensor to_gpu(const Tensor& tensor, int gpu) = 0;
  virtual GpuTensor clone(const GpuTensor& tensor, int gpu) = 0;

  /// But for the trust in the fabric, and NCCL's version.
  virtual Site locate(int gpu) = 0;
  /// Only its first success may wait. Throws `unavailable`, saying what is missing.
  virtual Nccl& nccl() = 0;

  NcclTimes times;
};

/// It loads nothing until it is used.
std::shared_ptr<Gpus> cuda_gpus();

}  // namespace roost::cluster
