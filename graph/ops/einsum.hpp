// Einstein summation, as views, sums and matrix products.
#pragma once

#include "graph/builder.hpp"

namespace roost::graph::ops {

/// As NumPy's. The operands are multiplied from left to right.
Val einsum(std::string equation, const Vals& operands);

}  // namespace roost::graph::ops
