// Keeps a server's meters, and decides which failures are logged.
#include "protocol/monitor.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>

namespace roost::protocol {
namespace {

std::string host_of_peer(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  const bool is_known =
      getpeername(socket, address, &size) == 0 &&
      getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return is_known ? host.data() : "unknown";
}

}  // namespace

void Monitor::answered(Method method, Deadline start, const Error* error) {
  Meter& meter = counts_.meters[method];
  const double seconds = Seconds(Deadline::clock::now() - start).count();
  const auto& bounds = Meter::bounds_seconds;
  ++meter.durations[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
  meter.seconds += seconds;
  if (error == nullptr) {
    ++meter.successes;
    return;
  }
  ++meter.failures[error->kind()];
  const Log::Fields fields{
      {"protocol", method.protocol}, {"method", method.name}, {"message", error->what()}};
  switch (error->kind()) {
    case ErrorKind::overloaded: return log_.warn("overloaded", fields);
    case ErrorKind::unavailable: return log_.warn("unavailable", fields);
    case ErrorKind::internal: return log_.error("internal_error", fields);
    default: return;  // The rest are the client's to mend.
  }
}

void Monitor::refused(std::string_view protocol, int socket, const Error& error) {
  ++counts_.refusals[protocol];
  log_.warn("login_refused",
            {{"protocol", protocol}, {"peer", host_of_peer(socket)}, {"message", error.what()}});
}

}  // namespace roost::protocol
