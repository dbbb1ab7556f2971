// A node's actors, behind the interface that clients use.
#pragma once

#include <memory>
#include <vector>

#include "device/device.hpp"
#include "roost/client.hpp"

namespace roost {

std::shared_ptr<Endpoint> start_engine(std::vector<std::unique_ptr<Device>> devices);

}  // namespace roost
