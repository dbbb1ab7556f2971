// The way back from a prepared weight to the stored one, where preparing only moves elements.
#pragma once

#include "graph/ir.hpp"
#include "store/tensor_store.hpp"

namespace roost::graph {

/// Null unless `formula` only transposes and reshapes one feed.
Unpack invert(const Ir& formula);

/// Undoes `last`, which gives `bytes`, and then `first`. Null if either is.
Unpack chain(Unpack last, std::size_t bytes, Unpack first);

}  // namespace roost::graph
