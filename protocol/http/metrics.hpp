// A server's and its node's figures, in the text format of Prometheus.
#pragma once

#include "protocol/http/health.hpp"
#include "protocol/monitor.hpp"

namespace roost::protocol::http {

struct ServerState {
  Monitor::Counts counts;
  std::size_t connections = 0;
  std::uint64_t transfer_bytes = 0;
};

/// A member of a cluster gives its own figures. Those that only the whole cluster has come from
/// one member, so that a sum over all of them counts nothing twice.
std::string write_metrics(const ServerState& server, const Survey& survey);

}  // namespace roost::protocol::http
