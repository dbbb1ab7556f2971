// A real etcd, by its JSON gateway and TLS in both directions.
#pragma once

#include "cluster/etcd.hpp"
#include "cluster/join_folder.hpp"

namespace roost::cluster {

/// It moves on to the next of etcd's members when one fails. It may be called on any thread. The
/// result is closed on the loop, and destroyed once that has stopped.
std::unique_ptr<Etcd> open_etcd(Loop& loop, const JoinFolder& join);

}  // namespace roost::cluster
