// Starts, inspects and stops the cluster of a folder.
//
// The launcher keeps a plan in that folder. To do anything on a host it runs `roost agent` there,
// gives that an order on stdin, and reads its report.
#pragma once

#include <functional>

#include "cluster/launch/plan.hpp"

namespace roost::cluster::launch {

/// Whatever is unset stays as the last `up` had it.
struct UpOptions {
  std::string hosts_file;
  /// On this machine.
  std::optional<std::uint64_t> nodes;
  /// Starts only these processes.
  Strings only;
  Settings settings;
  std::optional<double> repair_after_seconds;
  std::optional<bool> trusted_fabric;
  /// The URLs of the operator's own etcd, and a folder of the ca.pem, member.pem and member.key by
  /// which that and the nodes accept each other.
  Strings etcd;
  std::string certificates;

  Seconds timeout = Limits::default_timeout;
  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

struct ProcessStatus {
  /// Its `address` is the one by which a client on this machine reaches it; of etcd, its URL.
  NodeInfo info;
  /// A `NodeState`, or "paused", "unresponsive", "isolated" or "unknown".
  std::string state;
  /// On its host. Empty for a member that `up` did not start.
  std::string log;
  bool is_serving = false;
  std::string http_address;
};

enum class Health : std::uint8_t { healthy, degraded, unavailable, down };

struct Status {
  std::string cluster;
  Health health = Health::down;
  std::vector<ProcessStatus> nodes;
  std::vector<ProcessStatus> etcd;
  /// Counts of shards; unset if no node serves.
  std::optional<std::uint64_t> degraded;
  std::optional<std::uint64_t> unavailable;
  /// Why hosts could not be asked.
  Strings failures;
};

/// Starts what does not run, and returns once that serves. If it throws, it has stopped it again.
Status up(const std::filesystem::path& folder, const UpOptions& options);

Status status(const std::filesystem::path& folder);

/// Stops the named processes, or else all, and returns those that were running.
Strings down(const std::filesystem::path& folder, const Strings& only);

/// Keeps `up` from starting a node that the cluster has forgotten.
void forget(const std::filesystem::path& folder, const std::string& node);

/// How a client on this machine reaches the cluster.
struct Entrance {
  /// Of all nodes, with commas between. Empty if none has been started yet.
  std::string address;
  /// Paths. They are empty for Unix sockets.
  std::string token_file;
  std::string ca;
};

Entrance entrance(const std::filesystem::path& folder);

/// Reads an order from stdin, carries it out, and reports on stdout.
void act_as_agent();

}  // namespace roost::cluster::launch
