// A condition in the form that a device evaluates: tests on cells, in postfix order.
#pragma once

#include "device/table_view.hpp"

namespace roost {

/// An open-addressed set of cells in device memory, at most half full. Zero, the cell of the one id
/// that no row may have, marks a free place.
struct CellSet {
  Cell* places;
  std::uint64_t mask;
  std::uint64_t seed;

  /// `claim(place, cell)` stores the cell if the place is free, and returns what it held.
  template <class Claim>
  ROOST_PORTABLE void insert(Cell cell, Claim claim) const {
    for (std::uint64_t at = mix(cell + seed);; ++at) {
      const Cell held = claim(places + (at & mask), cell);
      if (held == 0 || held == cell) return;
    }
  }

  [[nodiscard]] ROOST_PORTABLE bool contains(Cell cell) const {
    for (std::uint64_t at = mix(cell + seed);; ++at) {
      const Cell held = places[at & mask];
      if (held == 0 || held == cell) return held != 0;
    }
  }
};

struct FilterOp {
  enum class Kind : std::uint8_t {
    in_range,   ///< From `low` to `low + span`.
    in_bitmap,  ///< The cell is the number of a set bit, counted from word `low`.
    in_list,    ///< One of the `span` sorted words from word `low`.
    in_set,
    both,
    either,
    negate,
  };

  Kind kind;
  std::uint32_t column;
  Cell low;
  Cell span;

  [[nodiscard]] ROOST_PORTABLE bool is_test() const { return kind < Kind::both; }
};

/// Its pointers are in device memory.
struct Filter {
  const FilterOp* ops;
  std::uint32_t op_count;
  const std::uint64_t* words;
  CellSet set;

  [[nodiscard]] ROOST_PORTABLE bool test(const FilterOp& op, Cell cell) const {
    if (op.kind == FilterOp::Kind::in_range) return cell - op.low <= op.span;
    if (op.kind == FilterOp::Kind::in_set) return set.contains(cell);
    const std::uint64_t* own = words + op.low;
    if (op.kind == FilterOp::Kind::in_bitmap) return ((own[cell / 64] >> (cell % 64)) & 1) != 0;
    for (std::uint64_t count = op.span; count > 1; count -= count / 2) {
      own += own[count / 2] <= cell ? count / 2 : 0;
    }
    return *own == cell;
  }
};

}  // namespace roost
