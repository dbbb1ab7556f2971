// Products of float64 matrices.
#pragma once

#include "device/cpu/products/gemm.hpp"

namespace roost::cpu::products {

/// The product has no windows, and its result, bias and residual are float64 too.
kernel::SharedCompiled compile_float64(const Product& product, unsigned threads);

}  // namespace roost::cpu::products
