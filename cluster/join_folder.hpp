// The folder whose holder may be a member of a cluster: where etcd is, and the keys to get in.
//
// cluster.json has "id", "etcd" (a list of URLs) and optionally "trusted_fabric" and
// "repair_after_seconds". Beside it are ca.pem, and member.pem with member.key, which every node
// and etcd member presents, as server and as client.
#pragma once

#include <filesystem>

#include "roost/client.hpp"

namespace roost::cluster {

struct JoinFolder {
  std::filesystem::path path;
  /// Made once for a cluster. Its keys in etcd begin with "/roost/ID/".
  std::string id;
  /// "https://HOST:PORT"
  Strings etcd;
  /// Whether NCCL, which neither encrypts nor authenticates, may be used between hosts.
  bool trusted_fabric = false;
  /// How long a node may be down before its copies are made again elsewhere.
  Seconds repair_after{30};

  [[nodiscard]] std::filesystem::path authority() const { return path / "ca.pem"; }
  [[nodiscard]] std::filesystem::path certificate() const { return path / "member.pem"; }
  [[nodiscard]] std::filesystem::path key() const { return path / "member.key"; }
  /// That of the first URL.
  [[nodiscard]] std::string etcd_host() const;
};

/// Takes such a folder, or one that holds it as "join". Throws `invalid`.
JoinFolder read_join_folder(const std::filesystem::path& folder);

/// Writes cluster.json, in a folder of mode 0700.
void write_join_folder(const JoinFolder& join);

}  // namespace roost::cluster
