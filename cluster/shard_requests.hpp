// Divides a request for a table among its shards.
#pragma once

#include "cluster/entry.hpp"
#include "cluster/parts.hpp"
#include "core/text.hpp"

namespace roost::cluster {

/// In order of shard, and never empty.
using ShardRequests = std::vector<std::pair<std::size_t, Request>>;

/// Rows go only to the shards that their ids fall to. Throws `invalid`.
Later<ShardRequests> split_by_shard(Parts& parts, const Entry& table, const Request& request);

/// What `work` gives. What it throws gets the object's name.
template <class Work>
auto about_entry(const Entry& entry, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", quote(entry.name), error.what());
  }
}

}  // namespace roost::cluster
