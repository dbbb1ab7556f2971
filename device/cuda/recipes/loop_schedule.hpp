// How the points of a loop are shared out among blocks, threads and registers.
#pragma once

#include "device/cuda/recipes/loop_facts.hpp"
#include "device/cuda/recipes/writers.hpp"

namespace roost::cuda {

/// `lanes` threads work on each row. At one time a thread has `slots` vectors of it, which are
/// `lanes` apart. Threads past the end of a row, or past the last row, repeat the last one's work.
struct Schedule {
  enum class Kind : std::uint8_t {
    elements,  ///< Without reductions: one row of all points, in a part for each block.
    tiles,     ///< Likewise, but some loads are transposed in tiles of the last two axes.
    rows,      ///< Neighbouring threads share a row.
    columns,   ///< Neighbouring threads have neighbouring rows.
  };
  static constexpr int tile = 32;

  Kind kind = Kind::elements;
  kernel::Loop loop;  ///< In which the axes that threads lie along come last.
  std::vector<Facts> facts;
  int passes = 1;  ///< Over a row: one more than the longest chain of reductions.

  std::size_t vector_axis = 0;
  int vector = 1;
  std::int64_t rows = 1;  ///< These two count vectors.
  std::int64_t length = 1;

  int threads = 256;
  int lanes = 1;
  int gap = 1;  ///< Between the threads of a row.
  int slots = 1;
  /// Whether the slots take all of a thread's share, which then stays there between passes.
  bool is_held = true;
  /// Whether the reduced extents are few and small, and are written into the source.
  bool is_window = false;
  bool is_wide = false;  ///< Whether indices need 64 bits.
  /// Blocks that share a row. With reductions, each pass is then a launch of its own.
  std::int64_t parts = 1;

  [[nodiscard]] std::size_t leading() const { return loop.extents.size() - loop.reduced; }
  [[nodiscard]] std::int64_t extent(std::size_t axis) const {
    return loop.extents[axis] / (axis == vector_axis ? vector : 1);
  }
  [[nodiscard]] std::int64_t row_blocks() const;
  [[nodiscard]] bool is_split() const { return passes > 1 && parts > 1; }
  /// Whether a load or store moves a whole vector at once.
  [[nodiscard]] bool moves_vectors(const kernel::Instruction& access, const Target& target) const;
  /// Whether a load lies along the last axis but one, where the stores lie along the last.
  [[nodiscard]] bool is_crosswise(const kernel::Instruction& load) const;
};

Schedule schedule_of(const kernel::Loop& loop, const Target& target);

std::string to_string(const Schedule& schedule);

}  // namespace roost::cuda
