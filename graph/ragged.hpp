// Finds the sparse inputs whose width does not matter.
#pragma once

#include "roost/graph.hpp"

namespace roost::graph {

/// Sorted. TensorFlow gives a batch of id lists the width of its longest, so that hardly two
/// requests would share a plan or a batch if that counted. The nodes must be in running order.
Strings find_ragged(const GraphSpec& spec);

}  // namespace roost::graph
