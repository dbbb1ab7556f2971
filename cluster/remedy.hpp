// Decides where a piece's copies should be, given where they are.
#pragma once

#include "cluster/loads.hpp"

namespace roost::cluster {

struct Remedy {
  /// The node that must first be given a copy, if any.
  std::string add;
  /// The lists as they should then be.
  Strings copies;
  Strings behind;
  /// Nothing is wrong but that the load is uneven.
  bool is_balancing = false;
};

/// The nodes that may be given a copy now, best first: by free memory and, where that is much the
/// same, by the copies that they hold.
std::vector<const Standing*> rank(const Roster& roster, bool durable);

/// One step, for the first live node among the piece's copies to take. `bytes` is what a copy
/// takes; without it, the answer only tells whether that is worth finding out.
std::optional<Remedy> find_remedy(const Entry& entry, std::size_t shard, const Roster& roster,
                                  std::optional<std::uint64_t> bytes);

/// If the copies are no longer those that it was `planned_from`, it only adds its node to them.
void apply(const Remedy& remedy, const Strings& planned_from, Piece& piece);

}  // namespace roost::cluster
