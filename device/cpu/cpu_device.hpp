// The CPU as a device.
#pragma once

#include "device/device.hpp"

namespace roost {

std::unique_ptr<Device> open_cpu(const DeviceOptions& options);

}  // namespace roost
