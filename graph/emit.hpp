// Writes a fused group as one loop.
#pragma once

#include "graph/draft.hpp"

namespace roost::graph {

/// For each value, where it is in memory, if it is.
using Placements = std::vector<std::optional<Placed>>;

/// Where the elements of a value are, if it is in memory or is a plain view of one that is.
std::optional<Placed> locate(const Ir& ir, const Placements& placed, Id id);

/// A loop that computes `root` into `target`, from the values that are in memory. Or else a value
/// that it cannot compute on the way, and that must first be put in memory, dense.
std::variant<Draft::Call, Id> emit_loop(const Ir& ir, const Placements& placed, Id root,
                                        const Placed& target, std::vector<Site>& sites);

}  // namespace roost::graph
