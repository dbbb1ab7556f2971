// A loop as lists of steps, and the order in which its tiles are walked.
//
// The tiles that share their leading coordinates are a band of rows. A program runs
//
//   once; for each band { before[0]; for each tile { pass[0] } before[1]; ... before[passes] }
//
// and a step is in the outermost list that its value allows. If a band is a single tile, there are
// no passes.
#pragma once

#include <vector>

#include "device/cpu/loop/tiling.hpp"

namespace roost::cpu {

using Steps = std::vector<Step>;

/// An address that moves with the tile: one of a frame's bases.
struct Stream {
  /// Where it starts, if not at an argument.
  enum Origin : int { scratch = -1, constants = -2, zero = -3 };
  // The streams that every program begins with.
  static constexpr int registers_base = 0;
  static constexpr int constants_base = 1;
  static constexpr int kept_base = 2;  ///< Values that a later pass takes up again.
  static constexpr int part_base = 3;  ///< The registers of another part of a split band.

  int origin;
  std::int64_t offset = 0;
};

/// An axis that has more than one tile.
struct Walked {
  int axis;
  std::int64_t tiles;
  std::int64_t last_size;
};

struct alignas(64) Constant {
  std::array<std::uint64_t, block> copies;
};

struct Program {
  Tiling tiling;
  /// Outermost first, so those of the bands come before those within one.
  std::vector<Walked> walked;
  std::int64_t bands = 1;
  std::int64_t tiles = 1;  ///< Of one band.
  /// If above 1, the bands are too few for the threads, and each is split.
  std::int64_t parts = 1;
  double cycles = 0;

  std::vector<Stream> streams;
  /// [walked, streams]: the bytes from one tile to the next along an axis.
  std::vector<std::int64_t> strides;
  std::vector<Constant> constants;

  /// once, before[0], pass[0], before[1], ... before[passes]
  std::vector<Steps> lists;
  /// For each pass, the steps that add a part's totals to the band's.
  std::vector<Steps> merges;
  /// Of registers and kept values, for each thread.
  std::int64_t scratch_bytes = 0;

  static constexpr int once = 0;
  static constexpr int before(int pass) { return 1 + 2 * pass; }
  static constexpr int within(int pass) { return 2 + 2 * pass; }
  /// Where a stream is at the first tile.
  [[nodiscard]] std::uintptr_t start_of(Stream stream, Arguments arguments, void* scratch) const {
    const void* start = stream.origin >= 0                   ? arguments[stream.origin]
                        : stream.origin == Stream::scratch   ? scratch
                        : stream.origin == Stream::constants ? (const void*)constants.data()
                                                             : nullptr;
    return reinterpret_cast<std::uintptr_t>(start) + stream.offset;
  }
  [[nodiscard]] int passes() const { return static_cast<int>(merges.size()); }
};

Program plan_loop(const kernel::Loop& loop, unsigned threads);
/// Of a loop without reductions, for a caller that moves the tile itself.
Program plan_tile(const kernel::Loop& loop, const Tiling& tiling);

/// Replaces each negative base, `~r`, with a place in scratch for `register_bytes[r]`.
void place_registers(Program& program, const std::vector<std::int64_t>& register_bytes);

}  // namespace roost::cpu
