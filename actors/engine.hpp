// A node's actors, behind the interface that clients use.
#pragma once

#include <memory>
#include <vector>

#include "actors/local_node.hpp"
#include "device/device.hpp"
#include "store/disk.hpp"

namespace roost {

/// Returns once all that `disk` holds is back on the devices. Without a disk, nothing is durable.
std::shared_ptr<LocalNode> start_engine(std::vector<std::unique_ptr<Device>> devices,
                                        std::size_t host_budget_bytes, std::unique_ptr<Disk> disk);

}  // namespace roost
