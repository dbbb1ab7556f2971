// Where a node is and how to get in: all that a client needs to connect, or to connect again.
#pragma once

#include <optional>
#include <string>

#include "protocol/tcp_socket.hpp"
#include "protocol/tls.hpp"
#include "roost/roost.hpp"

namespace roost::protocol {

class Route {
 public:
  /// Takes what `connect` does, and touches no socket.
  Route(const std::string& address, const ConnectOptions& options);

  /// Resolves only once it is safe to send the token.
  [[nodiscard]] kj::Promise<Transport> dial(Loop& loop) const;

  [[nodiscard]] bool is_local() const { return !host_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& token() const { return token_; }

  /// For errors.
  [[nodiscard]] std::string name() const;

 private:
  std::string path_;
  std::optional<HostPort> host_;
  std::string token_;
  std::optional<Tls> tls_;
};

}  // namespace roost::protocol
