// Computes what is written several times only once.
#include <unordered_map>

#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {

Ir share_subexpressions(const Ir& ir) {
  Rewriter next(ir);
  std::unordered_map<Hash, Id, FirstWord> first;
  return next.run([&](Id id) {
    Hasher hasher;
    hash_definition(hasher, ir[id], ir[id].shape);
    for (const Id operand : ir[id].operands) hasher.add(next[operand].id());
    const auto [entry, is_new] = first.emplace(hasher.finish(), id);
    return is_new ? Val() : next[entry->second];
  });
}

}  // namespace roost::graph
