// Turns recipes into loaded kernels, through the caches.
#pragma once

#include "device/cuda/nvrtc.hpp"
#include "device/cuda/recipes/disk_cache.hpp"
#include "device/cuda/recipes/memory_cache.hpp"
#include "device/cuda/runnable.hpp"

namespace roost::cuda {

/// Threads may use it at once, with the context current.
class Generator {
 public:
  Generator(CUcontext context, Gpu gpu);

  SharedRunnable build(const kernel::Kernel& kernel);

 private:
  MemoryCache::Value load(const std::string& source);

  CUcontext context_;
  Gpu gpu_;
  Nvrtc nvrtc_;
  DiskCache on_disk_{kernel_folder(), {}};
  MemoryCache loaded_{1024};
};

}  // namespace roost::cuda
