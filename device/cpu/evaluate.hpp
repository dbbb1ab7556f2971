// Runs a kernel on host memory, without a device: how constants are folded.
#pragma once

#include <span>

#include "device/kernel.hpp"

namespace roost::cpu {

/// On the calling thread, and quick to start. Takes a `Loop`, `Scan`, `Sort` or `Scatter`.
std::optional<kernel::Fault> evaluate(const kernel::Kernel& kernel,
                                      std::span<void* const> arguments);

}  // namespace roost::cpu
