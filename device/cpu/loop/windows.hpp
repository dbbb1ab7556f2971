// Writes out the reductions of small windows, as pooling has.
#pragma once

#include "device/kernel.hpp"

namespace roost::cpu {

/// A loop without the reduced axes, if they are short and only loads that go straight to a `reduce`
/// vary along them. Each point of the window has its own load, which starts at element `number`.
std::optional<kernel::Loop> unroll_windows(const kernel::Loop& loop);

}  // namespace roost::cpu
