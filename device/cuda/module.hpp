// What the loadable CUDA module offers. Nothing here needs a CUDA header.
#pragma once

#include <memory>

#include "device/device.hpp"

namespace roost {

struct CudaModule {
  /// Throws `unavailable` if the driver does not work.
  int (*count)();
  std::unique_ptr<Device> (*open)(const DeviceOptions& options);
};

}  // namespace roost

extern "C" [[gnu::visibility("default")]] const roost::CudaModule roost_cuda_module;
