// The requests that change what a name stands for. Each request outlives its flow.
#pragma once

#include "cluster/parts.hpp"

namespace roost::cluster {

Later<Reply> put(Parts& parts, const Request& request, Deadline deadline);
/// A `CreateTable` or a `CreateRing`.
Later<Reply> create(Parts& parts, const Request& request, Deadline deadline);
Later<Reply> remove(Parts& parts, const Request& request, Deadline deadline);

}  // namespace roost::cluster
