// Turns a draft into a routine: compiles its kernels, packs their operands, and plans its memory.
#pragma once

#include "graph/plan.hpp"

namespace roost::graph {

/// A `Recipe` before it is compiled.
struct DraftRecipe {
  Draft draft;
  Hash hash;
  Unpack unpack;
};

/// `recipes` has one for each feed that is a prepared weight.
/// `next_feed` is the first number that no feed has.
void assemble(Stage& stage, Draft draft, std::map<std::size_t, DraftRecipe>&& recipes,
              std::size_t next_feed, Device& device);

}  // namespace roost::graph
