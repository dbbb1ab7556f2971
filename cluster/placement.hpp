// Chooses the nodes of a new object, and gives them their copies.
#pragma once

#include "cluster/keeper.hpp"

namespace roost::cluster {

struct Wishes {
  Place place = Place::device;
  /// As `PutOptions` has them.
  std::optional<std::string> device;
  bool durable = true;
  std::optional<std::int64_t> replicas;
};

/// The node that a caller's `device` stands for, and the device there if it names one. Throws
/// `invalid`.
std::pair<std::string, std::string> resolve_device(const Parts& parts, const std::string& device);

/// An entry without pieces. It stays where the writer of `before`, which may be null, wanted that.
/// Throws if the wishes cannot be met.
Entry draft_entry(const Parts& parts, Claim& claim, const std::string& name, ObjectKind kind,
                  const Wishes& wishes, const Entry* before);

/// Sends each of `keeps`, whose `claim`, `piece` and `device` it fills in, to the nodes of that
/// shard, and lists those in the entry's pieces. `preferred` nodes are tried first. There are fewer
/// copies than wanted only if nodes are down: one that would not fit is `exhausted`.
Later<Done> place(Parts& parts, Claim& claim, Entry& entry, std::vector<Keep> keeps,
                  const Strings& preferred, Deadline deadline);

/// The device on that node for one more copy; empty if it may choose.
std::string device_for(const Parts& parts, const Entry& entry, const std::string& node);

/// Gives a node a copy of a piece that never changes, for as long as the claim or an entry keeps
/// it.
Later<Done> copy_piece(Parts& parts, Claim& claim, const Located& piece, const std::string& node,
                       Deadline deadline);

}  // namespace roost::cluster
