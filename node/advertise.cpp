// Tells a cluster where one of its members is served.
#include "node/advertise.hpp"

#include "cluster/endpoint.hpp"
#include "cluster/host_port.hpp"
#include "core/machine.hpp"

namespace roost {
namespace {

// A server on all of a machine's addresses is reached where its peers reach the member.
std::string reachable(const std::string& listening, const std::string& peer_address) {
  if (listening.empty()) return "";
  cluster::HostPort address = cluster::parse_host_port(listening);
  const auto is_wildcard = [&] { return address.host == "0.0.0.0" || address.host == "::"; };
  if (is_wildcard() && !peer_address.empty()) {
    address.host = cluster::parse_host_port(peer_address).host;
  }
  if (is_wildcard()) address.host = this_host_name();
  return to_string(address);
}

}  // namespace

void advertise(const Client& node, const RpcServer& server, const OpenOptions& options) {
  if (options.join.empty()) return;
  constexpr std::string_view scheme = "unix:";
  const std::string socket = std::filesystem::absolute(server.address().substr(scheme.size()));
  cluster::advertise(node.endpoint(), std::string(scheme) + socket,
                     reachable(server.tcp_address(), options.peer_address));
}

}  // namespace roost
