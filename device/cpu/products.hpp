// Matrix products, convolutions and attention on the CPU, compiled for a number of threads.
#pragma once

#include "device/cpu/compiled.hpp"

namespace roost::cpu {

kernel::Abilities product_abilities();

kernel::SharedCompiled compile_matmul(const kernel::Matmul& matmul, unsigned threads);
kernel::SharedCompiled compile_conv(const kernel::Conv& conv, unsigned threads);
kernel::SharedCompiled compile_attention(const kernel::Attention& attention, unsigned threads);

}  // namespace roost::cpu
