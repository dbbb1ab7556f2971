// The compiler of a GPU.
#pragma once

#include "device/cuda/recipes/recipe.hpp"
#include "device/cuda/runtime.hpp"

namespace roost::cuda {

/// All that it compiles is a `Runnable`. It must be destroyed with the context current.
std::unique_ptr<kernel::Compiler> new_compiler(CUcontext context, Gpu gpu);

}  // namespace roost::cuda
