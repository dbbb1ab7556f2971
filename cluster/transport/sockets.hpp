// TCP sockets that never block.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <utility>

#include "cluster/host_port.hpp"

namespace roost::cluster::transport {

/// Owns a file descriptor.
class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  [[nodiscard]] bool is_loopback() const;
};

/// Nothing if the host is a name.
std::optional<SocketAddress> numeric_address(const HostPort& address);
/// It may wait for a name server. Of several addresses it prefers one of IPv4, so that the listener
/// and its callers agree. Throws `unavailable`.
SocketAddress resolve(const HostPort& address);

/// Throws `unavailable`, as do the following.
Socket listen_at(const SocketAddress& address);
std::uint16_t port_of(const Socket& listener);
/// Nothing if nobody is waiting.
std::optional<Socket> accept_from(int listener);

/// The socket becomes writable once `check_connected` can tell.
Socket begin_connecting(const SocketAddress& address);
void check_connected(int socket);

}  // namespace roost::cluster::transport
