// NCCL, which is opened on first use so that the module loads without it.
#pragma once

#include <functional>

#include "device/cuda/runtime.hpp"
#include "device/nccl.hpp"

namespace roost::cuda {

/// `context_of` gives a GPU's primary context. Throws `unavailable`, saying what is missing.
std::unique_ptr<Nccl> open_nccl(std::function<CUcontext(int gpu)> context_of);

}  // namespace roost::cuda
