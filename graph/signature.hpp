// Finds the types of a graph's outputs before it has been given any input.
#pragma once

#include "store/record.hpp"

namespace roost::graph {

/// The graph's outputs, with what they leave undeclared filled in where the inputs' declarations
/// decide it. Throws what every run of the graph would.
std::vector<GraphOutput> infer_outputs(const SharedRecord& record);

}  // namespace roost::graph
