// A member of a cluster on real threads, sockets and etcd, behind the interface that clients use.
#pragma once

#include "actors/local_node.hpp"
#include "cluster/join_folder.hpp"
#include "core/log.hpp"
#include "roost/roost.hpp"

namespace roost::cluster {

/// Returns once the member serves. Closing it closes `engine`.
std::shared_ptr<Endpoint> join(std::shared_ptr<LocalNode> engine, bool has_disk,
                               const JoinFolder& folder, const OpenOptions& options,
                               const Log& log);

/// Tells the other members, and so their clients, where this one is served. It does nothing for the
/// endpoint of a lone node.
void advertise(Endpoint& endpoint, const std::string& address, const std::string& tcp_address);

}  // namespace roost::cluster
