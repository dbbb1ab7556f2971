// Queues compiled kernels on a stream, as CUDA graphs where they repeat.
#pragma once

#include <optional>

#include "device/cuda/runnable.hpp"

namespace roost::cuda {

/// Made, used and destroyed with its context current. See `Device` for what the calls mean.
class Launcher {
 public:
  Launcher(CUcontext context, cudaStream_t stream);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  void launch(std::span<const kernel::Launch> launches, std::unique_ptr<kernel::Replay>* replay);

  /// These two need the stream to be idle.
  void release() { queued_.clear(); }
  std::optional<kernel::Fault> take_fault();

 private:
  struct Graph;
  struct Repeats;

  void run(std::span<const kernel::Launch> launches);
  std::shared_ptr<Graph> capture(std::span<const kernel::Launch> launches);
  void reset_faults();

  CUcontext context_;
  cudaStream_t stream_;
  std::unique_ptr<void, cudaError_t (*)(void*)> record_{nullptr, cudaFreeHost};
  std::unique_ptr<void, cudaError_t (*)(void*)> gate_{nullptr, cudaFree};
  /// What queued work needs, so that its owners may drop it at any time.
  std::vector<std::shared_ptr<const void>> queued_;
  std::vector<void*> addresses_;
};

}  // namespace roost::cuda
