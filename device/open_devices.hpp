// Turns device names into devices.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace roost {

/// "cuda:0" and so on. Empty where there is no GPU, no driver or no CUDA module.
std::vector<std::string> gpu_names();

/// Names are "cpu:N", "cuda:N" and, for tests, "deferred:N". Without any: every GPU, else the CPU.
std::vector<std::unique_ptr<Device>> open_devices(std::vector<std::string> names,
                                                  std::optional<std::uint64_t> budget_bytes = {});

}  // namespace roost
