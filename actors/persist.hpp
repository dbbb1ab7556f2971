// Runs a graph and stores some of its outputs, all together or none.
#pragma once

#include "actors/executor.hpp"

namespace roost {

/// Throws `invalid` if the run names its graph, or what it persists, badly.
void check_names(const Run& run);

/// No other write to the names that it persists may be under way.
Later<Reply> run_and_persist(Steps& steps, Executor& executor, Order order);

}  // namespace roost
