// What the parts of a member know of each other, and the times by which they go.
#pragma once

#include "actors/local_node.hpp"
#include "cluster/etcd.hpp"
#include "cluster/network.hpp"
#include "core/log.hpp"

namespace roost::cluster {

using namespace std::chrono_literals;

/// How long etcd keeps a member that has fallen silent.
inline constexpr std::chrono::seconds lease_time{3};
/// How long a member trusts its view, from when it last asked to renew its lease. The rest of the
/// lease allows for clocks that run at different rates.
inline constexpr Duration trust_time = 2500ms;
inline constexpr Duration renewal_time = 500ms;
/// For one call to etcd, and for a brief one to a member.
inline constexpr Duration patience = 1s;
/// For work that must be seen to its end.
inline constexpr Duration a_long_time = 24h;

class Gpus;

struct Settings {
  std::string cluster;
  /// If empty, the one that the engine has had, else a new one.
  std::string name;
  bool has_disk = false;
  std::string host;
  std::int64_t pid = 0;
  Duration repair_after{};
  bool trusted_fabric = false;
  Log log;
  /// If null, the real ones.
  std::shared_ptr<Gpus> gpus;
};

class View;
class Session;
class Peers;
class Claims;
class Loads;
class Keeper;
class Catalog;
class Replicas;
class Reigns;
class Repairs;
class Links;

struct Parts {
  Loop& loop;
  Etcd& etcd;
  Network& network;
  LocalNode& engine;
  const Settings& settings;
  View& view;
  Session& session;
  Peers& peers;
  Claims& claims;
  Loads& loads;
  Keeper& keeper;
  Catalog& catalog;
  Replicas& replicas;
  Reigns& reigns;
  Repairs& repairs;
  Links& links;
  /// Those that the parts count themselves.
  NodeStats counts;
  /// Once it is set, every wait ends at once, and no flow may try again.
  bool is_closing = false;

  [[nodiscard]] const std::string& name() const { return settings.name; }
  [[nodiscard]] Deadline after(Duration time) const { return loop.now() + time; }
  /// Throws `unavailable` if the member is closing, and `timeout` past the deadline.
  void check(Deadline deadline) const {
    if (is_closing) fail(ErrorKind::unavailable, "the node is closed");
    if (loop.now() >= deadline) fail(ErrorKind::timeout, "the request has passed its deadline");
  }
};

}  // namespace roost::cluster
