// Joins the replies of a table's shards into the reply that one shard would have given.
#pragma once

#include <chrono>
#include <vector>

#include "roost/request.hpp"

namespace roost {

/// The first failure among `parts`, or null.
const Error* first_error(const std::vector<Reply>& parts);

/// `parts` has the reply of each shard, in order. A failure is a reply.
Reply merge(const Request& request, const TableSpec& spec, std::vector<Reply> parts);

/// Roughly what `merge` takes.
std::chrono::nanoseconds estimate_merge(const std::vector<Reply>& parts);

}  // namespace roost
