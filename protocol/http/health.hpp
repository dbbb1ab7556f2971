// Finds out whether this node can serve, and what it knows of itself and its cluster.
#pragma once

#include <optional>
#include <set>

#include "core/log.hpp"
#include "protocol/relay.hpp"

namespace roost::protocol::http {

/// Each part is missing if the node did not give it in time.
struct Survey {
  std::optional<Nodes> nodes;
  std::optional<Stats> stats;
  bool is_ready = false;

  /// Whether the device is this node's, and not another member's. It needs `nodes`.
  [[nodiscard]] bool owns(const DeviceStats& device) const;
};

class Health {
 public:
  Health(Relay& relay, Log log) : relay_(relay), log_(std::move(log)) {}

  /// Never fails.
  kj::Promise<Survey> survey(Seconds patience);

  /// Anyone may ask, so those who ask at the same time share one survey.
  kj::Promise<bool> is_ready();

 private:
  void note_failures(const Survey& survey);

  Relay& relay_;
  Log log_;
  /// Kept, since another member that is frozen may hold up the next `Stats`.
  std::set<std::string> failed_devices_;
  std::optional<kj::ForkedPromise<bool>> probe_;
  bool is_probing_ = false;
};

}  // namespace roost::protocol::http
