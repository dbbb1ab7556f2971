// A connected socket as a KJ stream on a `Loop`.
#pragma once

#include <kj/async-io.h>

#include "protocol/loop.hpp"

namespace roost::protocol {

/// `socket` is non-blocking. Writing to a peer that has gone is an exception, never a signal.
kj::Own<kj::AsyncIoStream> socket_stream(Loop& loop, kj::AutoCloseFd socket);

}  // namespace roost::protocol
