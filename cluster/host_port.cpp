// Addresses of the form "HOST:PORT".
#include "cluster/host_port.hpp"

#include <algorithm>
#include <charconv>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster {

HostPort parse_host_port(std::string_view address) {
  std::string_view host = address;
  std::uint16_t port = 0;
  bool is_sound = true;
  if (const std::size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    const auto [end, error] = std::from_chars(host.begin() + colon + 1, host.end(), port);
    is_sound = error == std::errc() && end == host.end();
    host = host.substr(0, colon);
  }
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  const auto is_allowed = [&](unsigned char c) {
    return (c < 128 && std::isalnum(c)) || c == '.' || c == '-' || c == '_' ||
           (is_bracketed && c == ':');
  };
  if (!is_sound || host.empty() || !std::ranges::all_of(host, is_allowed))
    invalid("{} is not HOST, HOST:PORT or [IPV6]:PORT", quote(address));
  return {std::string(host), port};
}

std::string to_string(const HostPort& address) {
  if (address.host.find(':') == std::string::npos)
    return fmt::format("{}:{}", address.host, address.port);
  return fmt::format("[{}]:{}", address.host, address.port);
}

}  // namespace roost::cluster
