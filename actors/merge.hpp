// Joins the replies of a table's shards into the reply that one shard would have given.
#pragma once

#include <chrono>
#include <vector>

#include "store/store.hpp"

namespace roost {

/// `parts` has the reply of each shard, in order. A failure is a reply.
Reply merge(const Request& request, const TableSpec& spec, std::vector<Answer> parts);

/// Roughly what `merge` takes.
std::chrono::nanoseconds estimate_merge(const std::vector<Answer>& parts);

}  // namespace roost
