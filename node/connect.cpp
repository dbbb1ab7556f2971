// Turns an address into a client of the node there.
#include <string_view>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "protocol/remote.hpp"
#include "protocol/server.hpp"
#include "roost/roost.hpp"

namespace roost {

Client connect(const std::string& address, const ConnectOptions& /*options*/) {
  constexpr std::string_view scheme = "unix:";
  if (address.empty()) return Client(protocol::remote_endpoint(default_socket_path()));
  if (address.starts_with(scheme)) {
    return Client(protocol::remote_endpoint(address.substr(scheme.size())));
  }
  const std::size_t colon = address.find_last_not_of("0123456789");
  if (colon != std::string::npos && address[colon] == ':' && colon + 1 < address.size()) {
    fail(ErrorKind::unsupported, "{} is a TCP address; a node is reached at \"unix:PATH\"",
         quote(address));
  }
  invalid("{} is not an address; a socket is written \"unix:PATH\"", quote(address));
}

}  // namespace roost
