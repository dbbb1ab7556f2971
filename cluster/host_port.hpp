// Addresses of the form "HOST:PORT".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace roost::cluster {

struct HostPort {
  /// Without the brackets of an IPv6 address.
  std::string host;
  /// 0 if there is none.
  std::uint16_t port = 0;
};

/// Takes "HOST", "HOST:PORT", "[IPV6]" and "[IPV6]:PORT". Throws `invalid`.
HostPort parse_host_port(std::string_view address);

std::string to_string(const HostPort& address);

}  // namespace roost::cluster
