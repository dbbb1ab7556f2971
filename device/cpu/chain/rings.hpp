// Where the rows of a chain's stages lie in a thread's memory.
#pragma once

#include "device/cpu/chain/taps.hpp"
#include "device/cpu/compiled.hpp"
#include "device/strips.hpp"

namespace roost::cpu::chain {

using kernel::Chain;
using kernel::Span;

/// [channels, rows, columns], in which row `y` takes the place of row `y - rows`.
struct Ring {
  Index channels, rows;
  Index channel_pitch, row_pitch;
  /// Among the thread's floats.
  Index start;

  // These depend on the strip.
  float* values = nullptr;
  /// The column that each row begins with, and those that are computed.
  Index left = 0;
  Span columns;
  Index next_row = 0;  ///< To be computed.

  [[nodiscard]] Index slot(Index row) const {
    const Index rest = row % rows;
    return rest < 0 ? rest + rows : rest;
  }
  /// In the first channel.
  [[nodiscard]] float* at(Index row, Index column) const {
    return values + (slot(row) * row_pitch + column - left);
  }
  /// The rows from this one on that follow each other in memory.
  [[nodiscard]] Index until_wrap(Index row) const { return rows - slot(row); }
};

/// Neighbours that are computed in one go, in all channels of a strip: a part of a row or, if the
/// chain is a line, some rows.
struct Line {
  Index row, column, count;
};

/// Where a load or store finds the start of `line` in its argument, given the strip's `channels`.
inline std::uintptr_t address_of(const kernel::Instruction& access, Arguments arguments,
                                 const kernel::Strip& strip, Index channels, Line line) {
  const kernel::Strides& by = access.strides;
  const Index offset =
      strip.image * by[0] + strip.part * channels * by[1] + line.row * by[2] + line.column * by[3];
  return reinterpret_cast<std::uintptr_t>(arguments[access.argument]) +
         offset * size_of(access.dtype);
}

}  // namespace roost::cpu::chain
