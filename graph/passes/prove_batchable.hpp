// Proves that the rows of a run do not affect each other.
#pragma once

#include "graph/lower.hpp"

namespace roost::graph {

/// The extent that the joined inputs share along their first axis.
std::optional<std::int64_t> rows_of(const Situation& situation);

/// The same inputs with another number of rows, and without their elements.
Situation with_rows(const Situation& situation, std::int64_t rows);

Batchability prove_batchable(const Program& program, const Situation& situation);

}  // namespace roost::graph
