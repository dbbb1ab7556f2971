// Adding values, and the leaves: constants and indices.
#include "graph/builder.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/convert.hpp"
#include "roost/limits.hpp"

namespace roost::graph {
namespace {

template <class T>
Tensor scalar(T value) {
  return {std::vector<T>{value}, {}};
}

}  // namespace

int Val::axis(std::int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    invalid("there is no axis {} in shape {}", axis, to_string(shape()));
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Val Builder::add(Primitive primitive, const Vals& operands, DType dtype, Shape shape) {
  // The margin lets offsets and sums of sizes be computed without a thought for overflow.
  if (byte_size(dtype, shape) > std::size_t{1} << 56) {
    fail(ErrorKind::exhausted, "no device holds {} of shape {}", to_string(dtype),
         to_string(shape));
  }
  if (ir.values.size() >= Limits::plan_primitives) {
    invalid("the graph lowers to more than {} primitives", Limits::plan_primitives);
  }
  std::vector<Id> ids;
  ids.reserve(operands.size());
  for (const Val operand : operands) ids.push_back(operand.id());
  ir.values.push_back({std::move(primitive), std::move(ids), dtype, std::move(shape), origin});
  return {*this, ir.size() - 1};
}

Val Builder::constant(Tensor value) {
  const DType dtype = value.dtype();
  Shape shape = value.shape();
  return add(prim::Literal{value.is_view() ? value.clone() : std::move(value)}, {}, dtype,
             std::move(shape));
}

Val Builder::ints(const Ints& values) {
  return constant(Tensor(values));
}

Val Builder::number(double value, DType dtype) {
  // As in arithmetic, what a float type cannot hold becomes infinite.
  if (is_float(dtype) && std::isfinite(value)) {
    const double largest = dtype == DType::float16    ? 65519.99
                           : dtype == DType::bfloat16 ? 0x1.fefffep127
                           : dtype == DType::float32  ? 0x1.fffffefffffffp127
                                                      : HUGE_VAL;
    if (std::abs(value) > largest) value = std::copysign(HUGE_VAL, value);
  }
  return constant(convert(scalar(value), dtype, [](std::size_t) { return "a constant"; }));
}

Val Builder::integer(std::int64_t value, DType dtype) {
  if (is_float(dtype)) return number(static_cast<double>(value), dtype);
  return constant(convert(scalar(value), dtype, [](std::size_t) { return "a constant"; }));
}

Val Builder::identity(Op op, DType dtype) {
  if (op == Op::add || op == Op::mul) return integer(op == Op::mul ? 1 : 0, dtype);
  if (is_float(dtype)) return number(op == Op::min ? HUGE_VAL : -HUGE_VAL, dtype);
  Tensor bound(dtype, {});
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      bound.values<T>()[0] =
          op == Op::min ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
    }
  });
  return constant(std::move(bound));
}

Val Builder::iota(std::int64_t count) {
  return add(prim::Iota{}, {}, DType::int64, {count});
}

Val Builder::positions(const Shape& shape, int axis) {
  if (axis < 0) axis += static_cast<int>(shape.size());
  prim::View map{{0}, std::vector<prim::View::Step>(shape.size())};
  map.steps.at(axis) = {0, 1};
  return view(iota(shape[axis]), std::move(map), shape);
}

Tensor known(Val x) {
  if (const auto* literal = x.definition().as<prim::Literal>()) return literal->value;
  if (x.size() == 0) return {x.dtype(), x.shape()};
  if (bytes_of(x.definition()) > Limits::known_bytes) {
    invalid("{} of shape {} decides a shape or an attribute; the limit is {} bytes",
            to_string(x.dtype()), to_string(x.shape()), Limits::known_bytes);
  }
  return x.builder().resolve(x);
}

Ints known_ints(Val x) {
  if (is_float(x.dtype())) invalid("integers are needed, not {}", to_string(x.dtype()));
  const Tensor wide = known(x).as(DType::int64);
  const auto values = wide.values<std::int64_t>();
  return {values.begin(), values.end()};
}

}  // namespace roost::graph
