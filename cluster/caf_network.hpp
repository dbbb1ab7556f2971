// The members' network, on CAF's network layer and TLS in both directions.
#pragma once

#include "cluster/join_folder.hpp"
#include "cluster/network.hpp"

namespace roost::cluster {

/// Listens at `peer_address`, as `OpenOptions` describes it, by the time that it returns. It may be
/// called on any thread. The result is closed on the loop, and destroyed once that has stopped.
std::unique_ptr<Network> open_network(Loop& loop, const JoinFolder& join,
                                      const std::string& peer_address);

}  // namespace roost::cluster
