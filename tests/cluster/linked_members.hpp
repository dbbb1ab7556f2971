// Real members, in this process or in others, which offer and fetch tensors when a test says so.
#pragma once

#include "cluster/links/links.hpp"
#include "tests/cluster/fake_gpus.hpp"
#include "tests/cluster/support.hpp"

namespace roost::cluster::test {

enum class Way : std::uint8_t {
  // With fake GPUs.
  connection,
  connection_of_processes,
  fake_nccl,
  // With real ones.
  nccl_of_processes,
  nccl_in_one_process,
};

enum class Where : std::uint8_t { host, gpu, second_gpu, missing_gpu };

/// So long that they never pass on a loaded machine.
inline constexpr NcclTimes patient_times{30s, 30s, 30s, 1h};

/// Members "a", "b" and "c", and one more that directs them and owns the claim.
class LinkedMembers {
 public:
  /// `adjust` sees the settings of each of the three, if they are in this process.
  explicit LinkedMembers(Way way, const std::function<void(Settings&, FakeFabric&)>& adjust = {});
  LinkedMembers(const LinkedMembers&) = delete;
  LinkedMembers& operator=(const LinkedMembers&) = delete;
  /// Checks that the fake GPUs were used properly, and that nothing is left on them.
  ~LinkedMembers();

  /// Its elements are those of no other offer.
  Offer offer(const std::string& node, Where where, Shape shape, DType dtype = DType::uint8);
  /// Whether the tensor that `node` gets is the offered one, and is where it was wanted.
  std::future<bool> start_fetch(const std::string& node, const Offer& offer, Where where,
                                Duration time = 30s);
  bool fetch(const std::string& node, const Offer& offer, Where where = Where::gpu) {
    return start_fetch(node, offer, where).get();
  }
  NodeStats counts(const std::string& node);

  /// Returns once each node has heard. Later offers have a new claim.
  void end_claim();
  /// Kills a process; closes a member of this one.
  void stop(const std::string& node);
  void start(const std::string& node);

  FakeFabric fabric;

  /// Never returns in a process that `start` has made.
  static void serve_if_child();

 private:
  class Node;

  template <class Message>
  auto ask(const std::string& node, Message message);

  Way way_;
  std::function<void(Settings&, FakeFabric&)> adjust_;
  std::string cluster_;
  std::unique_ptr<Node> director_;
  std::map<std::string, std::unique_ptr<Node>> nodes_;
  std::map<std::string, pid_t> processes_;
  bool has_stopped_one_ = false;
  std::optional<Claim> claim_;
  std::map<std::pair<Revision, std::uint64_t>, std::uint64_t> seeds_;
};

}  // namespace roost::cluster::test
