// Names TCP addresses, listens on them and connects to them.
#include "protocol/tcp_socket.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <future>
#include <system_error>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "protocol/errors.hpp"

namespace roost::protocol {
namespace {

// One address that does not answer must leave time for the host's others.
constexpr std::chrono::seconds attempt_time(3);

// The head of a list.
using Addresses = std::shared_ptr<const addrinfo>;

bool is_numeric(const std::string& host) {
  in6_addr ignored{};
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

Addresses resolve(const HostPort& address, ErrorKind failure) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  // One address for both sides, or a client would show its token to whoever holds the other's port.
  const char* name = address.host == "localhost" ? "127.0.0.1" : address.host.c_str();
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(name, std::to_string(address.port).c_str(), &hints, &found)) {
    fail(failure, "cannot find the host {}: {}", quote(address.host), gai_strerror(code));
  }
  return {found, freeaddrinfo};
}

// A name server may take longer than any deadline, so it is asked on a thread that nobody joins.
kj::Promise<Addresses> look_up(Loop& loop, const HostPort& address) {
  if (address.is_loopback() || is_numeric(address.host)) {
    return resolve(address, ErrorKind::unavailable);
  }
  auto task = std::make_shared<std::packaged_task<Addresses()>>(
      [address] { return resolve(address, ErrorKind::unavailable); });
  auto doorbell = std::make_shared<Doorbell>();
  auto watch = kj::heap<Watch>(loop, doorbell->fd());
  auto found = watch->readable().then([result = task->get_future()]() mutable {
    return guarded([&] { return kj::Promise<Addresses>(result.get()); });
  });
  start_thread("roost-resolver", [task, doorbell] {
    (*task)();
    doorbell->ring();
  }).detach();
  return found.attach(kj::mv(watch), kj::mv(doorbell));
}

kj::AutoCloseFd new_socket(const addrinfo& address) {
  return kj::AutoCloseFd(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// `code` is the `errno` of the attempt before.
kj::Promise<kj::Own<SocketStream>> connect_from(Loop& loop, const addrinfo* address, int code) {
  if (address == nullptr) return disconnected(std::system_category().message(code));
  kj::AutoCloseFd socket = new_socket(*address);
  if (socket.get() < 0 ||
      (connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
    return connect_from(loop, address->ai_next, errno);
  }
  auto stream = kj::heap<SocketStream>(loop, kj::mv(socket));
  auto outcome = stream->watch().writable().then([fd = stream->fd()] {
    int result = 0;
    socklen_t size = sizeof result;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &result, &size) == 0 ? result : errno;
  });
  if (address->ai_next != nullptr) {
    outcome = outcome.exclusiveJoin(loop.after(attempt_time).then([] { return ETIMEDOUT; }));
  }
  return outcome.then([&loop, address, stream = kj::mv(stream)](
                          int result) mutable -> kj::Promise<kj::Own<SocketStream>> {
    if (result == 0) return kj::mv(stream);
    return connect_from(loop, address->ai_next, result);
  });
}

std::uint16_t port_of(int socket) {
  sockaddr_in6 address{};  // IPv4 has its port in the same place.
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace

HostPort HostPort::parse(const std::string& text) {
  const std::size_t colon = std::min(text.rfind(':'), text.size());
  HostPort address{text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) address.host = address.host.substr(1, address.host.size() - 2);
  const auto allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  const char* end = text.data() + text.size();
  const auto [stop, failed] =
      std::from_chars(std::min(text.data() + colon + 1, end), end, address.port);
  if (failed != std::errc() || stop != end || address.host.empty() ||
      !std::ranges::all_of(address.host, allowed)) {
    invalid(
        "{} is not an address; write HOST:PORT or [IPV6]:PORT, with a port up to 65535, or "
        "unix:PATH for a socket",
        quote(text));
  }
  return address;
}

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool HostPort::is_loopback() const {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return host == "localhost";
}

kj::AutoCloseFd listen_tcp(HostPort& address) {
  const Addresses found = resolve(address, ErrorKind::invalid);
  int code = 0;
  // IPv4 comes first, since every client tries it.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* each = found.get(); each && code != EADDRINUSE; each = each->ai_next) {
      if (each->ai_family != family) continue;
      kj::AutoCloseFd socket = new_socket(*each);
      const int on = 1;  // A restart must not wait for its predecessor's connections to lapse.
      if (socket.get() >= 0 &&
          setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
          bind(socket.get(), each->ai_addr, each->ai_addrlen) == 0 &&
          listen(socket.get(), SOMAXCONN) == 0) {
        address.port = port_of(socket.get());
        return socket;
      }
      code = errno;
    }
  }
  const ErrorKind kind = code == EADDRINUSE ? ErrorKind::conflict
                         : code == EACCES   ? ErrorKind::denied
                                            : ErrorKind::invalid;
  fail(kind, "cannot listen on {}: {}", address.text(), std::system_category().message(code));
}

kj::Promise<kj::Own<SocketStream>> connect_tcp(Loop& loop, const HostPort& address) {
  return guarded([&] { return look_up(loop, address); }).then([&loop](const Addresses& found) {
    return connect_from(loop, found.get(), 0).attach(kj::cp(found));
  });
}

}  // namespace roost::protocol
