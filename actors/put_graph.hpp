// Stores a graph: reads and checks it, puts its weights on a device, tries it, and names it.
#pragma once

#include "actors/executor.hpp"
#include "actors/writes.hpp"

namespace roost {

/// How long it takes to check a graph that is to be stored.
std::chrono::nanoseconds estimate_preparing(const GraphSpec& spec);

/// Of the graph that `change` binds. The ticket's tensors must have been borrowed.
Later<Failure> store_weights(Steps& steps, Rebinding& change, std::vector<Upload>& weights,
                             const Ticket& ticket);

/// No other write to the name may be under way. Until it has succeeded, runs see the earlier graph.
Flow put_graph(Steps& steps, Executor& executor, SharedTicket ticket, Finish finish);

}  // namespace roost
