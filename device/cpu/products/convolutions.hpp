// The convolutions that are faster some other way than as one matrix product.
#pragma once

#include "device/cpu/compiled.hpp"

namespace roost::cpu::products {

/// Whether each group has as many filters as channels, and so few that it lies within a vector.
bool is_depthwise(const kernel::Conv& conv);
kernel::SharedCompiled compile_depthwise(const kernel::Conv& conv, unsigned threads);

/// It depends on the weights and slides alone, so that images of all sizes share packed weights.
bool suits_winograd(const kernel::Conv& conv);
kernel::SharedCompiled compile_winograd(const kernel::Conv& conv, unsigned threads);

}  // namespace roost::cpu::products
