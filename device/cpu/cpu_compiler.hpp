// The compiler of a CPU device.
#pragma once

#include <memory>

#include "device/compiler.hpp"

namespace roost::cpu {

std::unique_ptr<kernel::Compiler> make_compiler(unsigned threads);

}  // namespace roost::cpu
