// Reads a tensor that is split by rows.
#pragma once

#include "actors/flow.hpp"

namespace roost {

/// Answers a `Get` from those shards that have some of its rows.
Flow get_split(Steps& steps, SharedRecord tensor, SharedTicket ticket);

}  // namespace roost
