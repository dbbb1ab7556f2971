// What a CPU works out about a chain before it runs.
#pragma once

#include "device/cpu/chain/body.hpp"

namespace roost::cpu::chain {

/// A part of the next row of an argument, which a window fetches while it computes. Otherwise
/// memory and arithmetic would each wait for the other.
struct Fetch {
  std::size_t stage = 0;
  const kernel::Instruction* access = nullptr;
  Index part = 0, parts = 1;
};

/// All that the threads share.
struct Layout {
  Layout(std::shared_ptr<const Chain> given, unsigned threads);

  std::shared_ptr<const Chain> chain;
  kernel::Strips strips;
  bool is_line;
  TapLoops loops = best_tap_loops();
  std::vector<Ring> rings;
  std::vector<std::optional<Body>> bodies;
  std::vector<Epilogue> epilogues;
  std::vector<std::vector<Index>> tap_offsets;
  std::vector<Fetch> fetches;
  /// A thread's memory holds the rings, a spare row, and the scratch of the bodies.
  Index spare_row = 0;
  std::size_t bodies_offset = 0;
  std::size_t thread_bytes = 0;

 private:
  void add_stage(std::size_t index);
};

}  // namespace roost::cpu::chain
