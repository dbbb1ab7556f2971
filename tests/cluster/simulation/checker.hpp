// Decides whether what clients saw could have happened one step at a time. It knows nothing of
// Roost.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace roost::cluster::simulation {

/// The end of a write that may or may not have happened, at any time since it began.
inline constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();

/// What a name or a row holds. Both are 0 if it is absent, and no two writes have the same.
struct Cell {
  std::int64_t value = 0;
  std::int64_t mark = 0;

  auto operator<=>(const Cell&) const = default;
};

/// One call, as it bears on one cell.
struct Step {
  enum class Saw : std::uint8_t { anything, this_cell, another_cell };
  enum class Did : std::uint8_t { nothing, write, mark, erase_if_negative };

  std::uint64_t began = 0;
  std::uint64_t ended = 0;
  Saw saw = Saw::anything;
  Cell seen;
  Did did = Did::nothing;
  Cell written;
};

/// The first step that no order of the steps explains. The cell begins absent.
std::optional<Step> first_unexplained(std::vector<Step> steps);

/// An append of one value that may have happened, or a read of all.
struct RingStep {
  std::uint64_t began = 0;
  std::uint64_t ended = 0;
  bool is_read = false;
  std::vector<std::int64_t> values;
};

/// Likewise, for a ring that never wraps.
std::optional<RingStep> first_unexplained(const std::vector<RingStep>& steps);

}  // namespace roost::cluster::simulation
