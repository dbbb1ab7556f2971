// What the passes that rewrite share: copying a graph with some values replaced, and matching.
#pragma once

#include "graph/builder.hpp"

namespace roost::graph {

/// The new graph, while it is written.
class Rewriter {
 public:
  explicit Rewriter(const Ir& old) : old(old) {}

  /// What an earlier value of the old graph has become.
  Val operator[](Id id) const { return renamed_[id]; }
  [[nodiscard]] Vals operands(Id id) const;

  /// `rule` gives what each value becomes, or null to have it copied.
  Ir run(const std::function<Val(Id)>& rule);

  const Ir& old;
  Builder b;

 private:
  Vals renamed_;
};

/// What a value is a view of, or the value.
Id beneath_views(const Ir& ir, Id id);
Id beneath_reshapes(const Ir& ir, Id id);

/// The one constant that every element is.
const Tensor* uniform_constant(const Ir& ir, Id id);
std::optional<double> uniform_number(const Ir& ir, Id id);

inline bool is_map(const Definition& value, Op op) {
  return value.is<prim::Map>() && value.as<prim::Map>()->op == op;
}

/// Whether the last bit of an operand can change the result by more than rounding. Such a value
/// must read a half type as it would be stored, or two readers of one number could disagree.
bool jumps(const Definition& value);

/// Whether it is a view that repeats its operand along the axis, which is longer than 1.
bool repeats_along(const Definition& value, std::size_t axis);

}  // namespace roost::graph
