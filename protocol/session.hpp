// The server's side of one connection: turns calls into requests, and keeps its transfers.
#pragma once

#include <kj/async-io.h>

#include <functional>

#include "protocol/transfer_budget.hpp"
#include "roost/client.hpp"

namespace roost::protocol {

/// Submits a request before it returns.
using Ask = std::function<kj::Promise<kj::Own<Reply>>(Request, Deadline)>;

/// Serves `stream` until the peer goes. `ask` and `budget` outlive every promise of the loop.
kj::Promise<void> serve_session(kj::Own<kj::AsyncIoStream> stream, const Ask& ask,
                                TransferBudget& budget);

}  // namespace roost::protocol
