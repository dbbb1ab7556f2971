// The convolutions that are faster some other way than as one matrix product.
#pragma once

#include "device/cpu/compiled.hpp"

namespace roost::cpu::products {

/// Whether each filter reads one channel, and each channel has one filter.
bool is_depthwise(const kernel::Conv& conv);
kernel::SharedCompiled compile_depthwise(const kernel::Conv& conv, unsigned threads);

/// It depends on the weights and slides alone, so that images of all sizes share packed weights.
bool suits_winograd(const kernel::Conv& conv);
kernel::SharedCompiled compile_winograd(const kernel::Conv& conv, unsigned threads);

}  // namespace roost::cpu::products
