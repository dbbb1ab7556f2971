// The operator's TOML file of hosts.
#pragma once

#include "cluster/launch/plan.hpp"

namespace roost::cluster::launch {

struct ListedHost {
  /// Its folder is empty if the file names none.
  Host host;
  std::uint64_t nodes = 1;
};

struct HostsFile {
  std::optional<Reach> reach;
  bool trusted_fabric = false;
  std::optional<double> repair_after_seconds;
  std::vector<ListedHost> hosts;
};

/// Throws `invalid`, with the line, for anything that it does not know.
HostsFile read_hosts_file(const std::filesystem::path& path);

}  // namespace roost::cluster::launch
