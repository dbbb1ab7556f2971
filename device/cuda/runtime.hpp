// Errors and contexts of the CUDA runtime and driver.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace roost::cuda {

/// Throw `unavailable`: after most failures, a context can do no more work.
void check(cudaError_t status);
void check(CUresult status);

/// Makes a context current for a scope, where no failure can be reported.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (pushed_) cuCtxPopCurrent(nullptr);
  }

 private:
  bool pushed_;
};

}  // namespace roost::cuda
