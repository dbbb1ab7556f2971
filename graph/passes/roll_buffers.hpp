// Makes one kernel of each chain of window operators, whose intermediates are then rings of rows.
#pragma once

#include "device/compiler.hpp"
#include "graph/program.hpp"

namespace roost::graph {

/// Rolls the chains whose graph has a tile, and those that are quicker so; or all, if
/// `saves_memory`. `ir` has been simplified, and has no dead value.
Ir roll_buffers(const Ir& ir, const Program& program, const kernel::Abilities& abilities,
                bool saves_memory);

}  // namespace roost::graph
