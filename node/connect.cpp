// Turns an address into a client of the node there.
#include "protocol/remote.hpp"
#include "roost/roost.hpp"

namespace roost {

Client connect(const std::string& address, const ConnectOptions& options) {
  return Client(protocol::remote_endpoint(address, options));
}

}  // namespace roost
