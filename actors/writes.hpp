// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#pragma once

#include "actors/flow.hpp"

namespace roost {

using Finish = std::function<void(Reply)>;

/// A `Put`, `CreateTable` or `Delete`. No other write to the name may be under way.
Flow rebind_name(Steps& steps, SharedTicket ticket, Finish finish);

/// It may begin while others to its table are under way, as `WritesUnderWay` allows, and share
/// their syncs. Every step is a queue, so they are logged and applied in the order in which they
/// began.
Flow write_rows(Steps& steps, SharedRecord table, SharedTicket ticket, Finish finish);

}  // namespace roost
