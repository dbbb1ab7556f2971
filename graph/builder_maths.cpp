// The primitives that compute element by element, and those that reduce.
#include <algorithm>

#include "core/convert.hpp"
#include "graph/builder.hpp"

namespace roost::graph {
namespace {

const prim::Literal* weak(Val value) {
  const auto* literal = value.definition().as<prim::Literal>();
  return literal != nullptr && literal->is_weak ? literal : nullptr;
}

/// The type of the first term that has one of its own; failing that, a float wins.
DType common_type(const Term& left, const Term& right) {
  DType guess = DType::int64;
  for (const Term* term : {&left, &right}) {
    const Val* value = std::get_if<Val>(&term->term);
    if (value != nullptr && weak(*value) == nullptr) return value->dtype();
    if (value != nullptr ? is_float(value->dtype()) : std::holds_alternative<double>(term->term)) {
      guess = DType::float32;
    }
  }
  return guess;
}

void check_type(Op op, DType dtype) {
  using kernel::Types;
  const Types types = kernel::info(op).types;
  if ((types == Types::floats && !is_float(dtype)) || (types == Types::bits && is_float(dtype)) ||
      (types == Types::numbers && dtype == DType::boolean)) {
    invalid("{} is not defined for {}", kernel::info(op).name, to_string(dtype));
  }
}

void check_bool(Val condition) {
  if (condition.dtype() != DType::boolean) {
    invalid("a condition must be bool, not {}", to_string(condition.dtype()));
  }
}

/// Always through views, so that the primitives do not depend on which extents happen to be equal.
Val elementwise(Primitive primitive, Vals operands, DType dtype) {
  Shape shape;
  for (const Val operand : operands) shape = broadcast_shapes(shape, operand.shape());
  for (Val& operand : operands) operand = broadcast_to(operand, shape);
  return operands[0].builder().add(std::move(primitive), operands, dtype, std::move(shape));
}

}  // namespace

Val typed(const Term& term, Builder& builder, DType dtype) {
  if (const auto* number = std::get_if<double>(&term.term)) return builder.number(*number, dtype);
  if (const auto* whole = std::get_if<std::int64_t>(&term.term)) {
    return builder.integer(*whole, dtype);
  }
  const Val value = std::get<Val>(term.term);
  if (const prim::Literal* literal = weak(value)) {
    if (!is_float(value.dtype())) {
      return builder.integer(literal->value.values<std::int64_t>()[0], dtype);
    }
    if (is_float(dtype)) return builder.number(literal->exact, dtype);
    invalid("the float {} does not go with {}; cast that to a float type first", literal->exact,
            to_string(dtype));
  }
  if (value.dtype() != dtype) {
    invalid("the types {} and {} differ; cast one of them", to_string(dtype),
            to_string(value.dtype()));
  }
  return value;
}

Val cast(Val x, DType dtype) {
  if (weak(x) != nullptr && is_float(dtype)) return typed(x, x.builder(), dtype);
  if (x.dtype() == dtype && weak(x) == nullptr) return x;
  return x.builder().add(prim::Cast{}, {x}, dtype, x.shape());
}

Val map(Op op, Val x) {
  if (kernel::info(op).types == kernel::Types::floats && weak(x) != nullptr) {
    x = typed(x, x.builder(), DType::float32);
  }
  check_type(op, x.dtype());
  return x.builder().add(prim::Map{op}, {x}, x.dtype(), x.shape());
}

Val map(Op op, const Term& left, const Term& right) {
  const Val* given = std::get_if<Val>(&left.term);
  Builder& builder = (given != nullptr ? *given : std::get<Val>(right.term)).builder();
  const DType dtype = common_type(left, right);
  const Val a = typed(left, builder, dtype);
  Val b = typed(right, builder, dtype);
  check_type(op, dtype);
  if ((op == Op::div || op == Op::rem) && !is_float(dtype)) {
    b = require(b, !equal(b, 0), "an integer is divided by zero");
  }
  return elementwise(prim::Map{op}, {a, b}, kernel::is_comparison(op) ? DType::boolean : dtype);
}

Val where(Val condition, const Term& yes, const Term& no) {
  check_bool(condition);
  Builder& builder = condition.builder();
  const DType dtype = common_type(yes, no);
  return elementwise(prim::Map{Op::select},
                     {condition, typed(yes, builder, dtype), typed(no, builder, dtype)}, dtype);
}

Val require(Val x, Val holds, std::string message) {
  check_bool(holds);
  return elementwise(prim::Guard{std::move(message)}, {x, holds}, x.dtype());
}

Val operator!(Val x) {
  check_bool(x);
  return map(Op::bit_xor, x, 1);
}

Val reduce(Op op, Val x, const Ints& axes) {
  check_type(op, x.dtype());
  Shape shape = x.shape();
  for (const std::int64_t axis : axes) shape[x.axis(axis)] = 1;
  if (x.size() == 0) return broadcast_to(x.builder().identity(op, x.dtype()), shape);
  return x.builder().add(prim::Reduce{op}, {x}, x.dtype(), std::move(shape));
}

Val window(Op op, Val x, const std::vector<Slide>& slides) {
  check_type(op, x.dtype());
  if (std::ssize(slides) != x.rank()) invalid("the window does not suit {}", to_string(x.shape()));
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (slides[axis] != Slide{}) shape[axis] = slide_count(shape[axis], slides[axis]);
  }
  return x.builder().add(prim::Window{op, slides}, {x}, x.dtype(), std::move(shape));
}

Val softmax(Val x, std::int64_t axis) {
  check_type(Op::exp, x.dtype());
  const Val wide = size_of(x.dtype()) < 4 ? cast(x, DType::float32) : x;
  const Val powers = map(Op::exp, wide - reduce(Op::max, wide, {axis}));
  return cast(powers / reduce(Op::add, powers, {axis}), x.dtype());
}

}  // namespace roost::graph
