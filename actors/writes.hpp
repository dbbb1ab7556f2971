// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#pragma once

#include "actors/flow.hpp"

namespace roost {

/// Takes the reply to each request of a flow. No other write to the name runs before it is called.
using Finish = std::function<void(std::vector<Reply>)>;

/// A `Put`, `CreateTable` or `Delete`.
Flow rebind_name(Steps& steps, SharedTicket ticket, Finish finish);

/// Writes to one table, which share a commit and fail alone. All but the first are `is_blind`.
Flow write_rows(Steps& steps, SharedRecord table, std::vector<SharedTicket> tickets, Finish finish);

}  // namespace roost
