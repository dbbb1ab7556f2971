// The server's side of one connection: admits the client, and turns its calls into requests.
#pragma once

#include "protocol/peer.hpp"
#include "protocol/tls.hpp"

namespace roost::protocol {

/// Serves `socket` until the client goes; over `tls`, unless that is null.
kj::Promise<void> serve_session(Service& service, kj::AutoCloseFd socket, const Tls* tls);

}  // namespace roost::protocol
