// Operators are lowered without regard to special cases. This takes the cases, and leaves a form in
// which patterns are easy to find: no view of a view, and no maths on repeated elements.
#include <algorithm>

#include "core/convert.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

Val operand_of(Val value) {
  return {value.builder(), value.definition().operands[0]};
}

/// The reshape as a view, if it only adds and removes axes of extent 1.
std::optional<prim::View> as_view(const Shape& from, const Shape& to) {
  prim::View map{Ints(from.size()), std::vector<prim::View::Step>(to.size())};
  int next = 0;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < std::ssize(from) && from[next] == 1) ++next;
    if (next == std::ssize(from) || from[next] != to[axis]) return std::nullopt;
    map.steps[axis] = {next++, 1};
  }
  return map;
}

bool is_reshape(const prim::View& map, const Shape& from, const Shape& to) {
  const auto plain = count_of(from) == count_of(to) ? as_view(from, to) : std::nullopt;
  for (std::size_t axis = 0; plain && axis < to.size(); ++axis) {
    if (to[axis] > 1 && map.steps[axis] != plain->steps[axis]) return false;
  }
  return plain.has_value();
}

prim::View compose(const prim::View& outer, const prim::View& inner) {
  prim::View map{inner.offsets};
  for (std::size_t axis = 0; axis < outer.offsets.size(); ++axis) {
    const auto [moved, by] = inner.steps[axis];
    if (moved >= 0) map.offsets[moved] += by * outer.offsets[axis];
  }
  for (const auto [axis, by] : outer.steps) {
    map.steps.push_back(axis < 0
                            ? prim::View::Step()
                            : prim::View::Step{inner.steps[axis].axis, inner.steps[axis].by * by});
  }
  return map;
}

Val simple_reshape(Val x, const Shape& shape) {
  if (x.definition().is<prim::Reshape>()) x = operand_of(x);
  if (x.shape() == shape) return x;
  const auto* inner = x.definition().as<prim::View>();
  if (const auto map = inner != nullptr ? as_view(x.shape(), shape) : std::nullopt) {
    return view(operand_of(x), compose(*map, *inner), shape);
  }
  return reshape(x, shape);
}

Val simple_view(Val x, prim::View map, const Shape& shape) {
  while (is_view(x.definition())) {
    const auto* given = x.definition().as<prim::View>();
    const auto inner = given != nullptr ? *given : as_view(operand_of(x).shape(), x.shape());
    if (!inner) break;
    map = compose(map, *inner);
    x = operand_of(x);
  }
  return is_reshape(map, x.shape(), shape) ? simple_reshape(x, shape) : view(x, map, shape);
}

/// `x` at index 0 of the axes that are 1 in `shape`.
prim::View leading_part(const Shape& shape) {
  prim::View map{Ints(shape.size())};
  for (int axis = 0; axis < std::ssize(shape); ++axis) map.steps.push_back({axis, 1});
  return map;
}

/// Computes each distinct element once, and repeats the result.
Val before_broadcast(const Definition& value, Vals operands) {
  Shape shape = value.shape;
  prim::View back = leading_part(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::all_of(operands, [&](Val x) { return repeats_along(x.definition(), axis); })) {
      shape[axis] = 1;
      back.steps[axis] = {};
    }
  }
  if (shape == value.shape) return {};
  for (Val& operand : operands) operand = simple_view(operand, leading_part(shape), shape);
  return view(operands[0].builder().add(value.primitive, operands, value.dtype, shape), back,
              value.shape);
}

Val simple_map(const Definition& value, const Vals& operands) {
  const Ir& ir = operands[0].builder().ir;
  const Op op = value.as<prim::Map>()->op;
  const Val x = operands[0];
  const auto number = [&](std::size_t i) { return uniform_number(ir, operands[i].id()); };
  const auto times = [&](Val y) {
    return x.builder().add(prim::Map{Op::mul}, {x, y}, x.dtype(), x.shape());
  };
  if ((op == Op::mul || op == Op::div || op == Op::pow) && number(1) == 1) return x;
  if (op == Op::mul && number(0) == 1) return operands[1];
  if (op == Op::pow && number(1) == 2) return times(x);
  if (op == Op::pow && number(1) == 3) return times(times(x));
  if (op == Op::select && number(0)) return operands[*number(0) != 0 ? 1 : 2];
  return {};
}

/// A stack of matrices times one matrix is one taller product.
Val simple_matmul(const Definition& value, const Vals& operands) {
  const Val b = operands[1];
  if (b.rank() == 2 || operands.size() > 2) return {};
  Shape one = b.shape();
  for (int axis = 0; axis < b.rank() - 2; ++axis) {
    if (one[axis] > 1 && !repeats_along(b.definition(), axis)) return {};
    one[axis] = 1;
  }
  const std::int64_t depth = b.extent(-2);
  const Val left = simple_reshape(operands[0], {operands[0].size() / depth, depth});
  const Val right = simple_reshape(simple_view(b, leading_part(one), one), {depth, b.extent(-1)});
  return reshape(
      b.builder().add(value.primitive, {left, right}, value.dtype, {left.extent(0), b.extent(-1)}),
      value.shape);
}

Val simple(const Definition& value, const Vals& operands) {
  if (operands.empty() || count_of(value.shape) == 0) return {};
  const Val x = operands[0];
  if (value.is<prim::Reshape>()) return simple_reshape(x, value.shape);
  if (const auto* map = value.as<prim::View>()) return simple_view(x, *map, value.shape);
  if (value.is<prim::Reduce>() && x.shape() == value.shape) return x;
  if (value.is<prim::Cast>() && x.dtype() == value.dtype) return x;
  if (value.is<prim::Guard>() && uniform_number(x.builder().ir, operands[1].id()) == 1) return x;
  if (value.is<prim::Matmul>()) return simple_matmul(value, operands);
  if (value.is<prim::Concat>()) {
    const auto all = std::ranges::find(operands, value.shape, &Val::shape);
    return all == operands.end() ? Val() : *all;
  }
  if (const Val same = value.is<prim::Map>() ? simple_map(value, operands) : Val()) return same;
  return value.is<prim::Map, prim::Cast, prim::Guard>() ? before_broadcast(value, operands) : Val();
}

}  // namespace

Ir simplify(const Ir& ir) {
  Rewriter next(ir);
  return next.run([&](Id id) { return simple(ir[id], next.operands(id)); });
}

}  // namespace roost::graph
