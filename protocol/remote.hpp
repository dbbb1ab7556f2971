// The endpoint of a node in another process.
#pragma once

#include <memory>
#include <string>

#include "roost/roost.hpp"

namespace roost::protocol {

/// Checks that a node listens at `address`, and over TCP that it lets us in. A call that finds no
/// connection, or a lost one, makes one. Closing ends waits, and waits for other pending replies
/// unless the node stays silent for five seconds.
std::shared_ptr<Endpoint> remote_endpoint(const std::string& address,
                                          const ConnectOptions& options);

}  // namespace roost::protocol
