// Real members in simulated processes, and what an operator can do to those.
#pragma once

#include "cluster/member.hpp"
#include "cluster/view.hpp"
#include "tests/cluster/simulation/engine.hpp"
#include "tests/cluster/simulation/etcd.hpp"
#include "tests/cluster/simulation/network.hpp"

namespace roost::cluster::simulation {

class Cluster;

/// One run of a host's program.
struct Node {
  Node(Cluster& cluster, int host, const std::string& address, Objects* disk);

  Process process;
  SimulatedEtcd etcd;
  SimulatedNetwork network;
  SimulatedEngine engine;
  Member member;
  bool has_started = false;
  bool is_stopping = false;
  bool has_closed = false;
  /// The calls that it has not answered.
  std::map<std::uint64_t, Callback> calls;
};

struct Host {
  std::string name;
  bool has_disk = true;
  Objects disk;
  /// Null while it is down.
  Node* node = nullptr;
  /// It is not to be started again.
  bool is_retired = false;
};

class Cluster {
 public:
  explicit Cluster(World& world);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  /// Complains if anything is still going on once all members have closed.
  ~Cluster();  // NOLINT(bugprone-exception-escape): a member that spins ends the tests

  /// Starts it too.
  int add_host(bool has_disk = true);
  /// Unless it runs or is retired. A node that cannot join is started again.
  void start(int host);
  /// A machine that loses its power does not close its connections.
  void kill(int host, bool loses_power = false);
  void stop(int host);
  /// Null unless it takes calls.
  [[nodiscard]] Node* node(int host) const;

  /// Complains if it is answered late. It is `unavailable` if the node is down, or dies.
  void submit(int host, const Request& request, Duration timeout, Callback done);
  /// Runs the world meanwhile.
  Reply call(int host, const Request& request, Duration timeout = 10s);

  /// As etcd has them now.
  [[nodiscard]] std::vector<Entry> entries() const;
  /// What is not yet as it should be in a cluster at rest; empty if nothing.
  [[nodiscard]] std::string disorder() const;

  World& world;
  Wires wires;
  EtcdServer etcd{world};
  std::deque<Host> hosts;
  const Keys keys{"/roost/c/"};
  Duration repair_after = 5s;
  std::uint64_t budget_bytes = 1 << 30;
  /// Called when a process begins or ends, which may be the end of what is not durable.
  Action on_turnover = [] {};

 private:
  Flow run(Node& node);
  Flow close(Node& node);
  [[nodiscard]] std::string disorder_of(const Entry& entry, std::size_t shard) const;

  std::deque<Node> nodes_;
  std::uint64_t calls_made_ = 0;
  bool is_ending_ = false;
};

}  // namespace roost::cluster::simulation
