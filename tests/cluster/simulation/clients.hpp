// Clients that call all nodes at random, and the history of what they saw.
#pragma once

#include "tests/cluster/simulation/checker.hpp"
#include "tests/cluster/simulation/cluster.hpp"

namespace roost::cluster::simulation {

/// It must outlive its calls.
class Clients {
 public:
  /// Makes the tables and the ring.
  Clients(Cluster& cluster, std::int64_t most_replicas);

  void start(int count);
  /// Returns once every call has been answered.
  void stop();
  /// Reads and writes everything through every node, and complains of any failure.
  void demand_service();
  /// Complains of what no order of the calls explains.
  void check_history() const;

  /// Calls that succeeded.
  [[nodiscard]] std::uint64_t successes() const { return successes_; }

 private:
  struct Subject {
    std::string name;
    ObjectKind kind;
    std::int64_t replicas;
    std::int64_t shards;
    bool is_durable;
    /// Those that clients have been told, and the value of each.
    std::map<std::uint64_t, std::int64_t> versions;
  };
  struct Call;

  void act();
  void send(int host, Subject& subject, const Request& request, Duration timeout,
            const Callback& then);
  [[nodiscard]] static Numbers all_ids() { return {0, 1, 2, 3, 4}; }
  [[nodiscard]] static Request creation_of(const Subject& subject);
  [[nodiscard]] static Request read_of(const Subject& subject);
  Request write_of(const Subject& subject);
  Request any_request(const Subject& subject);
  Request tensor_request(const Subject& subject);
  Request table_request(const Subject& subject);
  std::pair<Numbers, Column> some_rows();

  void record(const Call& call);
  void record_tensor(const Call& call);
  void record_table(const Call& call);
  void note_version(Subject& subject, std::uint64_t version, std::int64_t value);
  void add_to_all(const Subject& subject, const Step& step);

  Cluster& cluster_;
  World& world_;
  std::vector<Subject> subjects_;
  Duration thinking_time_;
  bool is_stopping_ = false;
  int active_ = 0;
  std::uint64_t clock_ = 0;
  std::int64_t values_made_ = 0;
  std::uint64_t successes_ = 0;
  /// By name, and id of row.
  std::map<std::pair<std::string, std::int64_t>, std::vector<Step>> cells_;
  std::vector<RingStep> ring_;
};

}  // namespace roost::cluster::simulation
