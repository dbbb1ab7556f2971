// Stores a graph in a cluster: near what it uses, tried on every copy, and only then named.
#pragma once

#include "cluster/runs/descriptions.hpp"

namespace roost::cluster {

/// Answers a `Run`, or throws a `Setback`.
using Compute = std::function<Later<Reply>(const Request&, const Route&)>;

Later<Reply> put_graph(Parts& parts, Descriptions& descriptions, const Request& request,
                       Deadline deadline, Compute compute);

}  // namespace roost::cluster
