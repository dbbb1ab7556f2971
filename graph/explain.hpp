// Describes plans to their users.
#pragma once

#include "graph/caches.hpp"
#include "graph/stage_queue.hpp"

namespace roost::graph {

/// Adds a plan's steps. `situation` is the one that it was made for. `timings` may be empty.
void describe_plan(Explanation& explanation, const Plan& plan, const Timings& timings,
                   const Program& program, const Situation& situation,
                   const Runtime::Caches& caches);

/// Fills in the text, from all the rest.
void write_text(Explanation& explanation);

}  // namespace roost::graph
