// What each kernel means, in plain loops over long doubles that share no code with a back end.
#pragma once

#include <span>

#include "device/kernel.hpp"

namespace roost::test {

/// It holds every value of every type.
using Number = long double;

Number read_number(DType dtype, const void* elements, std::int64_t index);
/// Rounds or wraps `value` to the type.
void write_number(DType dtype, void* elements, std::int64_t index, Number value);

/// `op` on operands of `dtype`, with a float result not yet rounded.
Number apply(kernel::Op op, DType dtype, Number a, Number b = 0, Number c = 0);

/// Runs any kernel but a product, and gives all its faults.
std::vector<kernel::Fault> run_reference(const kernel::Kernel& kernel,
                                         std::span<void* const> arguments);

}  // namespace roost::test
