// What can be told about each value of a loop without running it.
#pragma once

#include <cmath>

#include "device/kernel.hpp"

namespace roost::cuda {

struct Facts {
  std::uint64_t axes = 0;  ///< A bit for each axis that it may vary along.
  int pass = 0;            ///< The longest chain of reductions that it waits for.
  double size = INFINITY;  ///< Of an int64: at least its absolute value.
  int zeros = 0;           ///< Of an int64: how many of its low bits are always 0.

  [[nodiscard]] bool varies_along(std::size_t axis) const { return (axes >> axis & 1) != 0; }
  /// Most index arithmetic does, and is then twice as quick.
  [[nodiscard]] bool fits_int32() const { return size <= INT32_MAX; }
};

std::vector<Facts> facts_of(const kernel::Loop& loop);

/// At least the absolute value of the loop's indices times `strides`.
double reach_of(const kernel::Loop& loop, const kernel::Strides& strides);

inline bool is_access(const kernel::Instruction& instruction) {
  using Code = kernel::Instruction::Code;
  return instruction.code == Code::load || instruction.code == Code::store;
}

}  // namespace roost::cuda
