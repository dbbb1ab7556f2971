// The gzip and deflate codings of bodies.
#pragma once

#include "protocol/http/blocks.hpp"
#include "protocol/http/message.hpp"

namespace roost::protocol::http {

/// Throws `invalid` if the body is damaged, and `exhausted` as soon as it outgrows its limit.
Blocks decompress(Blocks body, const Head& head);

/// Leaves a short body as it is.
void compress(Response& response, Coding coding, const TransferBudget& budget);

}  // namespace roost::protocol::http
