// Joins the hits of a table's shards.
#pragma once

#include "roost/reply.hpp"

namespace roost {

/// The best `k` of each query, as one shard with all the rows would have given them.
Hits merge_hits(std::int64_t k, Metric metric, std::vector<Hits> parts);

}  // namespace roost
