// Decides where, and in which stage, each step of a program runs.
#pragma once

#include "cluster/runs/flat.hpp"

namespace roost::cluster {

/// What is placed as one. A step is none if it costs nothing and its result could not travel, as a
/// number without a type or a scaled sparse tensor: it is repeated wherever it is read.
struct Unit {
  enum class Kind : std::uint8_t {
    step,
    fetch,   ///< Makes a value that can travel out of stored data, or out of a repeated step.
    choice,  ///< One result of an `If`. The coordinator does these two.
    merge,
  };
  Kind kind = Kind::step;
  /// One of its results.
  SlotId slot = graph::no_slot_id;
  /// The values that it needs from the request, from other units, or from stored data.
  std::vector<SlotId> reads;
  /// Empty for the coordinator's.
  std::string node;
  /// Units of one guard are needed in the same cases; those of guard 0 always. Unset if never.
  std::optional<std::size_t> guard;
  /// It reads only from lower levels, and from units of its own level, node and guard.
  std::size_t level = 0;
  /// Whether its result depends on nothing but stored data, and is about as large as that.
  bool is_static = false;
  std::uint64_t pull = 0;

  [[nodiscard]] bool is_staged() const { return kind == Kind::step || kind == Kind::fetch; }
};

/// The name in `Sites` of the piece that a slot is read from; null if it is no stored data.
const std::string* piece_of(const graph::Program& program, SlotId slot);
/// Whether it is part of the request.
bool is_given(const graph::Program& program, SlotId slot);

struct Units {
  /// Each after those that it reads.
  std::vector<Unit> all;
  /// For each slot, the unit that makes it for others, or -1.
  std::vector<std::int32_t> makers;
  /// For each step.
  std::vector<bool> is_repeated;
  /// For each slot.
  std::vector<bool> is_sparse;
};

/// Work that no data ties goes to `home` if the request `names_home`. Else it goes where its result
/// is read, and only for want of a reader to `home`.
Units place_units(const Flat& flat, const Sites& sites, const std::string& home, bool names_home);

/// Whether `unit` gets that value of its `reads` from another unit.
bool is_passed(const Flat& flat, const Sites& sites, const Unit& unit, SlotId slot);

/// Bounds the work of cutting, since a repeated step may be read by any number of others.
void check_effort(std::size_t steps);

}  // namespace roost::cluster
