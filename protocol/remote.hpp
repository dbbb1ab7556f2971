// The endpoint of a node in another process.
#pragma once

#include <memory>
#include <string>

#include "roost/client.hpp"

namespace roost::protocol {

/// Checks that a node listens at `path`. A call that finds no connection, or a lost one, makes one.
/// Closing waits for pending replies, unless the node stays silent for five seconds.
std::shared_ptr<Endpoint> remote_endpoint(const std::string& path);

}  // namespace roost::protocol
