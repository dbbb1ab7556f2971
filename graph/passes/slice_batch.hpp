// Runs a large batch a few rows at a time, so that its intermediates stay in a CPU's cache.
#pragma once

#include "graph/plan.hpp"

namespace roost::graph {

/// The rows that a slice of `plan` should have, if it should be sliced at all. The caller must
/// still prove that they do not affect each other.
std::optional<std::int64_t> choose_slice(const Plan& plan, const Situation& situation,
                                         const Target& target);

/// Has a plan for `slice_rows` repeated until it covers `rows`, if it is of one stage.
std::optional<Plan> repeat_over(Plan plan, std::int64_t slice_rows, std::int64_t rows);

}  // namespace roost::graph
