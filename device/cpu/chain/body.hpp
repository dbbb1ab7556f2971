// The elementwise maths of one stage of a chain, as a tile of the loop interpreter.
#pragma once

#include "device/cpu/chain/rings.hpp"
#include "device/cpu/loop/program.hpp"

namespace roost::cpu::chain {

/// A bias, a ReLU or both, which a convolution does on the way out of its registers.
struct Epilogue {
  const kernel::Instruction* bias = nullptr;  ///< A load of one number for each channel, or null.
  bool rectifies = false;
};

/// If that is all that the stage's body does.
std::optional<Epilogue> as_epilogue(const Chain& chain, std::size_t stage);

class Body {
 public:
  Body(const Chain& chain, std::size_t stage, std::span<const Ring> rings);

  [[nodiscard]] std::size_t scratch_bytes() const;
  /// What it reads of the rings does not wrap within `line`.
  void run(const kernel::Strip& strip, Line line, std::span<const Ring> rings, Arguments arguments,
           std::byte* scratch) const;

 private:
  /// For each argument of the loop, the load or store as the chain has it.
  std::vector<kernel::Instruction> accesses_;
  /// For each, the bytes from one channel to the next, and from one neighbour to the next.
  std::vector<std::array<Index, 2>> steps_;
  Index channels_;
  Program program_;
  /// All 0, since no step looks ahead to another tile.
  std::vector<Index> jumps_;
};

}  // namespace roost::cpu::chain
