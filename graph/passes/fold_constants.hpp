// Computes what depends on constants and shapes alone, with the CPU's own kernels.
#pragma once

#include <deque>
#include <unordered_map>

#include "graph/ir.hpp"
#include "graph/program.hpp"

namespace roost::graph {

/// For one graph, which may grow meanwhile.
class Folder {
 public:
  explicit Folder(const Program& program) : program_(program) {}

  /// Whether it can be computed now, at little cost.
  bool is_constant(const Ir& ir, Id id);
  /// Throws `invalid` if a check on the way fails.
  Tensor value(const Ir& ir, Id id);
  [[nodiscard]] std::vector<Tensor> values(const Ir& ir, const std::vector<Id>& ids) const;

 private:
  [[nodiscard]] std::optional<Primitive> recall(Id id) const;

  const Program& program_;
  std::vector<bool> is_constant_;
  std::unordered_map<Id, Tensor> known_;
  /// The large ones among those, oldest first.
  std::deque<Id> large_;
};

/// Replaces small constant values by literals.
Ir fold_constants(const Ir& ir, const Program& program);

/// passes/resolve_gathers.cpp. Replaces gathers by evenly spaced constants with views.
Ir resolve_gathers(const Ir& ir, const Program& program);

}  // namespace roost::graph
