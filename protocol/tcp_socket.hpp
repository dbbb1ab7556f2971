// Names TCP addresses, listens on them and connects to them.
#pragma once

#include <cstdint>
#include <string>

#include "protocol/socket_stream.hpp"

namespace roost::protocol {

struct HostPort {
  std::string host;  ///< A name or a numeric address, without brackets.
  std::uint16_t port = 0;

  /// Takes "HOST:PORT", or "[ADDRESS]:PORT" for IPv6. Throws `invalid`.
  static HostPort parse(const std::string& text);

  [[nodiscard]] std::string text() const;

  /// Only "localhost" and numeric loopback addresses are, so no name server has a say in it.
  [[nodiscard]] bool is_loopback() const;
};

/// A non-blocking listening socket. Sets a port of 0 to the one picked. Throws `conflict` if the
/// port is taken.
kj::AutoCloseFd listen_tcp(HostPort& address);

/// Tries each of the host's addresses in turn, and never blocks. Fails with `unavailable`.
kj::Promise<kj::Own<SocketStream>> connect_tcp(Loop& loop, const HostPort& address);

}  // namespace roost::protocol
