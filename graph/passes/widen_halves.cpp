// Where products run in float32 anyway, rounding to a half type after each would only cost passes
// over memory and keep epilogues apart. A cast that the graph itself asks for still rounds.
#include <algorithm>

#include "core/convert.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {

std::optional<Ir> widen_halves(const Ir& ir, const kernel::Abilities& abilities) {
  const auto is_foreign = [&](DType dtype) {
    return is_float(dtype) && size_of(dtype) == 2 &&
           std::ranges::count(abilities.matmul, dtype) == 0;
  };
  const auto is_foreign_product = [&](const Definition& value) {
    return value.is<prim::Matmul, prim::Conv>() && is_foreign(value.dtype);
  };
  if (std::ranges::none_of(ir.values, is_foreign_product)) return std::nullopt;

  Rewriter next(ir);
  Vals wide(ir.size());
  return next.run([&](Id id) {
    const Definition& value = ir[id];
    if (jumps(value)) return Val();
    const auto is_wide = [&](Id operand) { return static_cast<bool>(wide[operand]); };
    const bool only_moves = value.is<prim::View, prim::Reshape, prim::Concat>();
    const bool computes =
        value.is<prim::Map, prim::Reduce, prim::Window, prim::Matmul, prim::Conv>();
    if (value.is<prim::Cast>()) {
      const Definition& from = ir[value.operands[0]];
      // An operator that computes in float32 narrows its own result.
      if (is_foreign(value.dtype) && from.dtype == DType::float32 && from.origin == value.origin) {
        wide[id] = next[value.operands[0]];
      }
      return value.dtype == DType::float32 ? wide[value.operands[0]] : Val();
    }
    const bool reads_wide = std::ranges::any_of(value.operands, is_wide);
    if (!(computes && is_foreign(value.dtype)) && !((computes || only_moves) && reads_wide)) {
      return Val();
    }
    Vals operands;
    for (const Id operand : value.operands) {
      const DType dtype = is_foreign(ir[operand].dtype) ? DType::float32 : ir[operand].dtype;
      operands.push_back(is_wide(operand) ? wide[operand] : cast(next[operand], dtype));
    }
    if (!is_foreign(value.dtype))
      return next.b.add(value.primitive, operands, value.dtype, value.shape);
    wide[id] = next.b.add(value.primitive, operands, DType::float32, value.shape);
    return cast(wide[id], value.dtype);
  });
}

}  // namespace roost::graph
