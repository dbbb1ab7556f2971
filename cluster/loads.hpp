// Heartbeats between members, and what they tell of each one's memory.
#pragma once

#include "cluster/claims.hpp"
#include "cluster/view.hpp"

namespace roost::cluster {

struct DeviceLoad {
  std::string name;
  std::uint64_t budget_bytes = 0;
  std::uint64_t used_bytes = 0;

  [[nodiscard]] std::uint64_t free_bytes() const {
    return budget_bytes - std::min(budget_bytes, used_bytes);
  }
};

/// All that decides whether a node is given copies, or relieved of them.
struct Standing {
  std::string name;
  bool is_live = false;
  /// Whether its last heartbeat was answered.
  bool is_reachable = false;
  bool is_draining = false;
  bool has_disk = false;
  /// It is down or has only just come back, and is not yet to be given up.
  bool is_awaited = false;
  /// Those that work.
  std::vector<DeviceLoad> devices;
  DeviceLoad memory;  ///< Their sum.
  Tally::OfNode holds;

  /// Whether it may hold such an object for good.
  [[nodiscard]] bool suits(bool durable) const { return !is_draining && (has_disk || !durable); }
  /// Whether it may be given one now.
  [[nodiscard]] bool takes(bool durable) const {
    return is_live && is_reachable && !devices.empty() && suits(durable);
  }
};

/// In order of name.
using Roster = std::vector<Standing>;

class Loads {
 public:
  explicit Loads(Parts& parts);

  void start() { beat(); }
  /// The nodes that have not been forgotten. It first asks those that have not yet been heard from.
  Later<Roster> survey();
  [[nodiscard]] Roster roster() const;
  [[nodiscard]] bool is_reachable(const std::string& node) const;
  /// Of this node's.
  [[nodiscard]] bool has_failed(const std::string& device) const;
  /// Counts memory as taken, or as given back, until the node's next heartbeat.
  void promise(const std::string& node, const std::string& device, std::int64_t bytes);

 private:
  struct Heard {
    Revision incarnation = 0;
    bool is_reachable = false;
    std::vector<DeviceLoad> devices;
  };

  Flow beat();
  Later<Done> ask(std::string node);
  Later<std::vector<DeviceLoad>> measure();
  void note_the_dead();

  Parts& parts_;
  std::map<std::string, Heard> heard_;
  std::set<std::string> being_asked_;
  /// The nodes that are down, or that have yet to answer a heartbeat.
  std::map<std::string, Deadline> missed_since_;
};

}  // namespace roost::cluster
