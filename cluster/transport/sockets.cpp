// TCP sockets that never block.
#include "cluster/transport/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "core/fail.hpp"

namespace roost::cluster::transport {
namespace {

/// What the kernel holds but has not yet sent is ahead of every small message.
constexpr int most_unsent_bytes = 128 << 10;

[[noreturn]] void fail_with(int code) {
  throw Error(ErrorKind::unavailable, std::generic_category().message(code));
}

template <class Family>
Family as(const SocketAddress& address) {
  Family typed;
  std::memcpy(&typed, &address.storage, sizeof typed);
  return typed;
}

/// Returns getaddrinfo's code.
int look_up(const HostPort& address, int flags, SocketAddress& found) {
  const addrinfo wanted{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &first);
  if (code != 0) return code;
  const addrinfo* best = first;
  while (best != nullptr && best->ai_family != AF_INET) best = best->ai_next;
  if (best == nullptr) best = first;
  found.size = best->ai_addrlen;
  std::memcpy(&found.storage, best->ai_addr, found.size);
  freeaddrinfo(first);
  return 0;
}

void set_option(const Socket& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// Accepted sockets inherit its options.
Socket open_socket(const SocketAddress& address) {
  Socket made(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (made.get() < 0) fail_with(errno);
  set_option(made, IPPROTO_TCP, TCP_NOTSENT_LOWAT, most_unsent_bytes);
  set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
  return made;
}

const sockaddr* plain(const SocketAddress& address) {
  return reinterpret_cast<const sockaddr*>(&address.storage);
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool SocketAddress::is_loopback() const {
  if (storage.ss_family == AF_INET)
    return ntohl(as<sockaddr_in>(*this).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  const in6_addr address = as<sockaddr_in6>(*this).sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&address);
}

std::optional<SocketAddress> numeric_address(const HostPort& address) {
  SocketAddress found;
  if (look_up(address, AI_NUMERICHOST, found) != 0) return std::nullopt;
  return found;
}

SocketAddress resolve(const HostPort& address) {
  SocketAddress found;
  if (const int code = look_up(address, 0, found))
    fail(ErrorKind::unavailable, "cannot look up {}: {}", address.host, gai_strerror(code));
  return found;
}

Socket listen_at(const SocketAddress& address) {
  Socket made = open_socket(address);
  if (bind(made.get(), plain(address), address.size) != 0 || listen(made.get(), SOMAXCONN) != 0)
    fail_with(errno);
  return made;
}

std::uint16_t port_of(const Socket& listener) {
  SocketAddress bound;
  if (getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound.storage), &bound.size) != 0)
    fail_with(errno);
  return ntohs(bound.storage.ss_family == AF_INET ? as<sockaddr_in>(bound).sin_port
                                                  : as<sockaddr_in6>(bound).sin6_port);
}

std::optional<Socket> accept_from(int listener) {
  const int accepted = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (accepted >= 0) return Socket(accepted);
  if (errno == EAGAIN || errno == ECONNABORTED) return std::nullopt;
  fail_with(errno);
}

Socket begin_connecting(const SocketAddress& address) {
  Socket made = open_socket(address);
  if (connect(made.get(), plain(address), address.size) != 0 && errno != EINPROGRESS)
    fail_with(errno);
  return made;
}

void check_connected(int socket) {
  int code = 0;
  socklen_t size = sizeof code;
  if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) != 0) code = errno;
  if (code != 0) fail_with(code);
}

}  // namespace roost::cluster::transport
