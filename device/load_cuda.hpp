// Loads the CUDA module from beside the library.
#pragma once

#include "device/cuda/module.hpp"

namespace roost {

bool has_gpu_driver();

/// Throws `unavailable`, saying what is missing.
CudaModule& cuda_module();

}  // namespace roost
