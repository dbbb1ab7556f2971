// The passes over primitives, each in the file of its name. graph/compile.cpp has their order.
//
// Those that rewrite may leave dead values behind, and none changes an answer beyond rounding.
#pragma once

#include "device/compiler.hpp"
#include "graph/draft.hpp"
#include "roost/graph.hpp"

namespace roost::graph {

/// Also drops what only an empty value needs.
Ir drop_dead_code(const Ir& ir);

/// Removes what changes nothing, joins views, and moves broadcasts behind the maths on them.
Ir simplify(const Ir& ir);

Ir share_subexpressions(const Ir& ir);

/// Finds GELU, spelled out with erf or tanh.
Ir match_gelu(const Ir& ir);

/// Computes in float32 what is of a half type that the back end cannot multiply, if the graph
/// has such a product.
std::optional<Ir> widen_halves(const Ir& ir, const kernel::Abilities& abilities);

/// Finds a softmax between two matrix products.
Ir match_attention(const Ir& ir, const kernel::Abilities& abilities);

/// Moves biases, residuals and activations into the products before them, and a batch norm's scale
/// into stored filters.
Ir fuse_epilogues(const Ir& ir, const kernel::Abilities& abilities,
                  const std::vector<bool>& is_stable);

/// Writes windows, and products of types that the back end lacks, in simpler primitives.
Ir expand(const Ir& ir, const kernel::Abilities& abilities);

/// Rounds the factors of float32 products to the precision that their graph allows.
Ir lower_precision(const Ir& ir, const kernel::Abilities& abilities,
                   const std::function<Precision(std::int32_t)>& precision_of);

/// Which values need memory of their own. Every other one is computed inside the kernels that read
/// it. Without `joins`, only views are.
std::vector<bool> fuse(const Ir& ir, bool joins);

/// Joins small kernels that do not depend on each other.
void fuse_siblings(Draft& draft);

/// Axes from the outermost in memory to the innermost. Empty means row-major.
using AxisOrder = std::vector<int>;

AxisOrder channels_last(std::size_t rank);

/// For each value, the order that it should have if it is put in memory.
std::vector<AxisOrder> choose_layouts(const Ir& ir);

/// The life of a temporary, from the kernel that first writes it to the last that reads it.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
};

/// One for each block; only those that are scratch have bytes.
std::vector<Lifetime> lifetimes_of(const Draft& draft);

struct MemoryPlan {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Lays temporaries out in one arena, aligned as the pool aligns. Those of no bytes get no place.
MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes);

}  // namespace roost::graph
