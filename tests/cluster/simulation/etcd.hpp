// An etcd that does all that cluster/etcd.hpp allows: it applies transactions late, loses answers,
// lets watches lag and die, and compacts its history.
#pragma once

#include <set>

#include "cluster/etcd.hpp"
#include "tests/cluster/simulation/world.hpp"

namespace roost::cluster::simulation {

class EtcdServer {
 public:
  explicit EtcdServer(World& world) : world_(world) {}

  [[nodiscard]] Snapshot load(const std::string& prefix) const;
  [[nodiscard]] Revision modified(const std::string& key) const;
  std::optional<Revision> commit(const std::vector<Guard>& guards, const std::vector<Edit>& edits);
  LeaseId grant(Duration life);
  bool keep_alive(LeaseId lease);
  void revoke(LeaseId lease);
  void compact() { compacted = history.empty() ? 0 : history.rbegin()->first; }
  /// Afterwards every lease starts anew, as under a new leader.
  void go_down_for(Duration time) { down_until_ = std::max(down_until_, world_.now() + time); }
  [[nodiscard]] bool answers(const Process& process) const;

  std::map<Revision, std::vector<KeyValue>> history;
  Revision compacted = 0;
  /// Each is called once, at the next revision.
  std::vector<Action> waiting;
  /// The hosts that cannot reach it.
  std::multiset<int> cut_off;
  Duration latency = 2ms;
  /// The chance that a call or a watch goes wrong.
  int mishap_percent = 0;

 private:
  struct Lease {
    Duration life;
    Duration renewed;
  };

  [[nodiscard]] Duration end_of(const Lease& lease) const;
  void expire(LeaseId lease);

  World& world_;
  Revision revision_ = 1;
  std::map<std::string, std::pair<KeyValue, LeaseId>> keys_;
  std::map<LeaseId, Lease> leases_;
  LeaseId leases_granted_ = 0;
  Duration down_until_{};
};

class SimulatedEtcd final : public Etcd {
 public:
  SimulatedEtcd(Process& process, EtcdServer& server) : process_(process), server_(server) {}

  Later<Snapshot> load(const std::string& prefix, Duration patience) override;
  Later<Revision> modified(const std::string& key, Deadline deadline) override;
  Later<std::optional<Revision>> commit(const std::vector<Guard>& guards,
                                        const std::vector<Edit>& edits, Deadline deadline) override;
  Later<LeaseId> grant(std::chrono::seconds life, Deadline deadline) override;
  Later<bool> keep_alive(LeaseId lease, Deadline deadline) override;
  Later<Done> revoke(LeaseId lease, Deadline deadline) override;
  std::shared_ptr<void> watch(const std::string& prefix, Revision after,
                              std::function<void(std::vector<KeyValue>)> changed,
                              std::function<void(bool)> lost) override;
  void close() override { is_closed_ = true; }

  /// Its watches do not deliver for so long.
  void lag(Duration time) { lags_until_ = process_.world.now() + time; }
  /// Its watch dies without a word.
  void lose_watch() { ++watches_made_; }

 private:
  struct Watch;

  template <class T>
  Later<T> call(Deadline deadline, std::function<T()> work);
  /// `work` runs at the server, and gives what is then to run here.
  void exchange(Deadline deadline, std::function<Action()> work, const Action& failed);
  void follow(const std::weak_ptr<Watch>& weak);

  Process& process_;
  EtcdServer& server_;
  bool is_closed_ = false;
  Duration lags_until_{};
  std::uint64_t watches_made_ = 0;
};

}  // namespace roost::cluster::simulation
