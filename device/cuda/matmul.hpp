// Matrix products on cuBLASLt.
#pragma once

#include <mutex>

#include "device/cuda/runnable.hpp"

struct cublasLtContext;

namespace roost::cuda {

/// Threads may use it at once, with the context current. It must outlast the runs of its results.
class Matmuls {
 public:
  Matmuls() = default;
  Matmuls(const Matmuls&) = delete;
  Matmuls& operator=(const Matmuls&) = delete;
  ~Matmuls();

  /// Null if the library cannot compute it exactly.
  SharedRunnable build(const kernel::Matmul& matmul, std::span<const std::size_t> alignments);

 private:
  cublasLtContext* handle();

  std::mutex mutex_;
  cublasLtContext* handle_ = nullptr;
};

}  // namespace roost::cuda
