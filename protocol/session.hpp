// The server's side of one connection: admits the client, and turns its calls into requests.
#pragma once

#include "protocol/peer.hpp"
#include "protocol/tls.hpp"

namespace roost::protocol {

/// TLS, unless `tls` is null or the client begins without it; it is then told so in a way that it
/// understands.
kj::Promise<Transport> open_transport(kj::Own<SocketStream> socket, const Tls* tls);

/// Serves `socket` until the client goes; over `tls`, unless that is null.
kj::Promise<void> serve_session(Service& service, kj::AutoCloseFd socket, const Tls* tls);

}  // namespace roost::protocol
