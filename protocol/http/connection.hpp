// The server's side of one HTTP connection.
#pragma once

#include "protocol/http/routes.hpp"
#include "protocol/tls.hpp"

namespace roost::protocol::http {

/// Serves `socket` until the client goes; over `tls`, unless that is null.
kj::Promise<void> serve_connection(Site& site, kj::AutoCloseFd socket, const Tls* tls);

}  // namespace roost::protocol::http
