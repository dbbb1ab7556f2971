// The steps whose results a step of a plan reads. Its `detail` ends with them, counted from 1.
#pragma once

#include <set>

#include "roost/reply.hpp"

namespace roost {

using StepNumbers = std::set<std::size_t>;

void note_sources(StepInfo& step, const StepNumbers& sources);

/// Removes what `note_sources` added.
StepNumbers take_sources(StepInfo& step);

}  // namespace roost
