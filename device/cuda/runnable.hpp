// A compiled kernel, as a GPU launches it.
#pragma once

#include "device/cuda/recipes/recipe.hpp"
#include "device/cuda/runtime.hpp"

namespace roost::cuda {

class Runnable : public kernel::Compiled {
 public:
  /// Only queues work, so that it can be captured. One thread at a time calls it.
  virtual void run(cudaStream_t stream, const Pointers& pointers) const = 0;
};

using SharedRunnable = std::shared_ptr<const Runnable>;

}  // namespace roost::cuda
