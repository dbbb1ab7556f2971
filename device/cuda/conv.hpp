// Convolutions on cuDNN.
#pragma once

#include <mutex>

#include "device/cuda/runnable.hpp"

struct cudnnContext;

namespace roost::cuda {

/// Threads may use it at once, with the context current. It must outlast the runs of its results.
class Convs {
 public:
  Convs() = default;
  Convs(const Convs&) = delete;
  Convs& operator=(const Convs&) = delete;
  ~Convs();

  /// Null if the library cannot compute it exactly.
  SharedRunnable build(const kernel::Conv& conv, std::span<const std::size_t> alignments);

 private:
  // A handle serves one thread at a time, so the device has its own.
  std::mutex mutex_;
  cudnnContext* for_plans_ = nullptr;
  cudnnContext* for_runs_ = nullptr;
};

}  // namespace roost::cuda
