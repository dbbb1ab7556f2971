// Cuts a graph into parts, each of which runs on one device or is a search.
#pragma once

#include "graph/lower.hpp"

namespace roost::graph {

/// What passes between parts becomes new feeds.
struct Part {
  std::size_t device = 0;
  Ir ir;
  /// The feed of each output of `ir`; for a search, those of its ids and its distances.
  std::vector<std::size_t> outputs;
  /// For a search, instead of `ir`.
  std::optional<std::string> table;
  std::size_t queries = 0;
  std::int32_t origin = -1;
};

struct Partition {
  /// Each comes after those that it reads.
  std::vector<Part> parts;
  /// The feed of each output of the graph.
  std::vector<std::size_t> outputs;
};

/// Work that no data ties to a device goes where its result is read, or else to `home`.
Partition partition(Ir ir, std::vector<Feed>& feeds,
                    const std::map<std::string, TableFacts>& tables, std::size_t home);

}  // namespace roost::graph
