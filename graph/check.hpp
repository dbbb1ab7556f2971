// Checks on a graph's description, and on the values that meet its ports.
#pragma once

#include <map>

#include "roost/graph.hpp"

namespace roost::graph {

/// For messages, as in `node "norm" (ReduceL2)`.
std::string describe(const Node& node);

/// The places of the nodes, each after those whose values it reads. Throws `invalid`, or
/// `unsupported` with every operator that is missing.
std::vector<std::size_t> check_graph(const GraphSpec& spec);

/// The `name` attribute of a Key, Field, Call or Search.
const std::string& target_of(const Node& node);

/// The size that each symbol has taken.
using Symbols = std::map<std::string_view, std::int64_t>;

/// Throws `invalid` unless a value of that type suits the port.
void check_port(const Port& port, DType dtype, const Shape& shape, Symbols& symbols);

}  // namespace roost::graph
