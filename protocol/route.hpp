// Where a node is and how to get in: all that a client needs to connect, or to connect again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/tcp_socket.hpp"
#include "protocol/tls.hpp"
#include "roost/roost.hpp"

namespace roost::protocol {

class Route {
 public:
  /// Takes one address of `connect`'s, and touches no socket.
  Route(const std::string& address, const ConnectOptions& options);

  /// Resolves only once it is safe to send the token.
  [[nodiscard]] kj::Promise<Transport> dial(Loop& loop) const;

  [[nodiscard]] bool is_local() const { return !host_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& token() const { return token_; }

  /// To another member, given what the cluster lists for it and for the node at this route's end.
  /// Nothing if it has no address of this kind, or none to which the token can safely go.
  [[nodiscard]] std::optional<Route> to_peer(const NodeInfo& self, const NodeInfo& peer) const;

  /// Whether they lead to one socket.
  bool operator==(const Route& other) const;

  /// For errors.
  [[nodiscard]] std::string name() const;

 private:
  std::string path_;
  std::optional<HostPort> host_;
  std::string token_;
  std::optional<Tls> tls_;
};

/// The addresses that commas separate. A socket's path keeps a comma that no address follows.
std::vector<Route> parse_routes(const std::string& addresses, const ConnectOptions& options);

}  // namespace roost::protocol
