// Takes the preparation of stored weights out of the runs, so that it is done once for each
// version.
#pragma once

#include "graph/lower.hpp"

namespace roost::graph {

/// Which values are short formulas over stored tensors and constants, without a check that can
/// fail.
std::vector<bool> find_stable(const Ir& ir, const std::vector<Feed>& feeds);

/// Each weight that has to be computed or laid out becomes a new feed, with the graph that makes it
/// in `recipes`.
Ir hoist_weights(const Ir& ir, std::vector<Feed>& feeds, std::map<std::size_t, Ir>& recipes);

}  // namespace roost::graph
