// Keeps only what the outputs need.
#include "graph/passes/passes.hpp"

namespace roost::graph {

Ir drop_dead_code(const Ir& ir) {
  return extract(ir, ir.outputs, [&](Id id) -> std::optional<Primitive> {
    if (count_of(ir[id].shape) > 0) return std::nullopt;
    return prim::Literal{Tensor(ir[id].dtype, ir[id].shape)};
  });
}

}  // namespace roost::graph
