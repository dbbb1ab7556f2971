// What a member keeps among its own data, so that it never takes that for another cluster's.
#pragma once

#include "cluster/parts.hpp"

namespace roost::cluster {

/// Of the object in the engine that holds it.
inline constexpr const char* identity_name = "~member~";

struct Identity {
  std::string cluster;
  std::string name;
  /// Made when the folder first joins.
  std::string folder;
  /// What etcd held when the node last joined. Empty and 0 until it has.
  std::string birth;
  Revision revision = 0;
};

/// Whether the engine holds a member's data, which makes no sense to a lone node.
bool is_members_data(const LocalNode& engine);

/// The stored identity, or a new one, which it stores. Throws `conflict` if the data is a lone
/// node's, another cluster's, or that of a member with another name.
Later<Identity> establish_identity(Parts& parts);

Later<Done> store_identity(Parts& parts, const Identity& identity);

}  // namespace roost::cluster
