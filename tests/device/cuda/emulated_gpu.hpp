// A device that runs whole graphs as the CUDA source that a GPU would get. It holds no tables.
#pragma once

#include "device/device.hpp"

namespace roost::test {

/// It adds what it compiles to `compiled`. In place of cuBLASLt and cuDNN it uses loops.
std::unique_ptr<Device> open_emulated_gpu(std::vector<kernel::Kernel>& compiled);

}  // namespace roost::test
