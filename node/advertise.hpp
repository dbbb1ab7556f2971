// Tells a cluster where one of its members is served.
#pragma once

#include "protocol/server.hpp"
#include "roost/roost.hpp"

namespace roost {

/// So that clients of other members can move to this one. It does nothing for a lone node.
/// `options` are those with which `node` was opened.
void advertise(const Client& node, const RpcServer& server, const OpenOptions& options);

}  // namespace roost
