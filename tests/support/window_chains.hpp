// Seeded random chains of window operators, with a tile that makes them roll.
#pragma once

#include "roost/roost.hpp"

namespace roost::test {

struct WindowChains {
  GraphSpec graph;
  GraphOptions options;
  Arguments inputs;
};

/// `count` chains with an output each, and no weights but inputs. They have strides, dilations,
/// padding and branches, and a few of their inputs are infinite or NaN.
WindowChains random_window_chains(std::uint64_t seed, int count = 1);

/// Empty if they agree within rounding, and are not finite in the same places and ways.
std::string window_difference(const Tensor& got, const Tensor& wanted);

}  // namespace roost::test
