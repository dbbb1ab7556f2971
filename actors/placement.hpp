// Chooses devices for new objects, and for stored ones when a node starts.
#pragma once

#include <memory>
#include <vector>

#include "store/device_names.hpp"

namespace roost {

using Stores = std::vector<std::shared_ptr<Store>>;

/// The full name of a device that a user names. Throws `invalid` if the node has no such device.
std::string named_device(const Stores& stores, const std::string& name);

/// A device for each shard, in turn, those with most free memory first. One that has failed is left
/// out, unless all have.
Strings spread(const Stores& stores, Place place, std::int64_t shards);

struct Restored {
  std::vector<SharedRecord> records;
  /// No version that the node has ever given out is greater.
  std::uint64_t last_version = 0;
};

/// Puts all that `disk` holds back on its device or, if the node's devices have changed, spreads it
/// over them anew.
Restored reload(Disk& disk, const Stores& stores);

}  // namespace roost
