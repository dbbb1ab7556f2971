// What the loadable CUDA module offers. Nothing here needs a CUDA header.
#pragma once

#include <memory>
#include <string>

#include "device/device.hpp"
#include "device/nccl.hpp"

namespace roost {

/// A `gpu` is a CUDA device's number. See gpu_memory.hpp for what the calls on memory mean.
class CudaModule {
 public:
  virtual ~CudaModule() = default;

  /// Throws `unavailable` if the driver does not work.
  virtual int count() = 0;
  virtual std::unique_ptr<Device> open(const DeviceOptions& options) = 0;

  virtual std::string identity(int gpu) = 0;
  virtual void wait(int gpu) = 0;
  virtual std::shared_ptr<void> allocate(std::size_t bytes, int gpu) = 0;
  /// Between any two places in this process, one of them on `gpu`. Waits for the copy.
  virtual void copy(void* to, const void* from, std::size_t bytes, int gpu) = 0;
  /// Whether the bytes are all memory of `gpu`.
  virtual bool holds(const void* data, std::size_t bytes, int gpu) = 0;
  virtual std::string export_memory(void* data, int gpu) = 0;
  virtual std::shared_ptr<void> import_memory(const std::string& handle, int gpu) = 0;

  /// Loads it on first use. Throws `unavailable`, saying what is missing.
  virtual Nccl& nccl() = 0;
};

}  // namespace roost

extern "C" [[gnu::visibility("default")]] roost::CudaModule* roost_cuda_module();
