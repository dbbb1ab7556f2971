// Products of bfloat16 matrices by oneDNN, which has code for each processor's matrix instructions.
#pragma once

#include "device/cpu/products/gemm.hpp"

namespace roost::cpu::products {

/// Whether this processor has such instructions.
bool multiplies_bfloat16();

/// The product has no windows. `out` is the type of its result, bias and residual.
kernel::SharedCompiled compile_bfloat16(const Product& product, DType out, unsigned threads);

}  // namespace roost::cpu::products
