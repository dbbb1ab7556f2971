// The vector loops of a chain's windows. A vector holds neighbours in one row of one channel.
#pragma once

#include <cstdint>
#include <span>

#include "device/scalar_ops.hpp"

namespace roost::cpu::chain {

using Index = std::int64_t;

/// These loops may read, but do not use, so many floats after their last input.
inline constexpr Index overrun = 32;

/// Output `i` reads `taps[t][offset + i * stride]` for each `t`.
struct Run {
  std::span<const float* const> taps;
  Index offset, stride;
  float* out;
  Index count;
  /// Memory that is fetched behind the arithmetic: `ahead_step` bytes for every 16 outputs.
  std::uintptr_t ahead = 0;
  Index ahead_step = 0;
};

/// The filters of one group, which all read the same channels.
struct Filters {
  const float* weights;
  const Index* tap_offsets;  ///< Among the weights.
  Index count, weight_pitch, out_pitch;
  Index channels, channel_weight_pitch, in_pitch;
  const float* bias = nullptr;  ///< For each filter, or null.
  bool rectifies = false;
};

struct TapLoops {
  /// With add, min or max.
  void (*pool)(kernel::Op op, const Run& run);
  void (*convolve)(const Filters& filters, const Run& run);
  /// Output `i` is input `(i + phase) / times` of the one tap.
  void (*repeat)(Index times, Index phase, const Run& run);
};

/// The best that this processor runs.
TapLoops best_tap_loops();

}  // namespace roost::cpu::chain
