// How long a request takes, within a factor of ten, which is enough to choose a thread for it.
#pragma once

#include <chrono>

#include "store/table_shard.hpp"

namespace roost {

/// `shard` is null unless the request is for a table that exists.
std::chrono::nanoseconds estimate(const Request& request, const Record& record,
                                  const TableShard* shard, const DeviceTraits& device);

}  // namespace roost
