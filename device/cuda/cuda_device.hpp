// A GPU as a device.
#pragma once

#include "device/cuda/runtime.hpp"
#include "device/device.hpp"

namespace roost::cuda {

std::unique_ptr<Device> open_gpu(const DeviceOptions& options, CUcontext primary);

}  // namespace roost::cuda
