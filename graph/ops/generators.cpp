// Operators that make a tensor from a few numbers.
#include <cmath>

#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Results constant(Call& c) {
  if (auto value = c.find<Tensor>("value")) return c.b.constant(std::move(*value));
  if (const auto value = c.find<std::int64_t>("value_int")) return c.b.integer(*value);
  if (const auto value = c.find<Ints>("value_ints")) return c.b.ints(*value);
  if (const auto value = c.find<double>("value_float")) return c.b.number(*value, DType::float32);
  if (auto value = c.find<Numbers>("value_floats")) {
    return cast(c.b.constant(std::move(*value)), DType::float32);
  }
  c.check_attributes_were_read();
  invalid("it has no value");
}

Results constant_of_shape(Call& c) {
  const std::optional<Tensor> value = c.find<Tensor>("value");
  const Val fill = value ? c.b.constant(value->reshape({})) : c.b.number(0, DType::float32);
  return broadcast_to(fill, known_ints(c[0]));
}

std::int64_t integer_steps(std::int64_t start, std::int64_t limit, std::int64_t delta) {
  if (delta == 0) invalid("delta is 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const std::int64_t span = plus(limit, times(start, -1));
  return delta > 0 ? ceil_div(span, delta) : ceil_div(times(span, -1), times(delta, -1));
}

std::int64_t float_steps(double start, double limit, double delta) {
  const double steps = std::ceil((limit - start) / delta);
  if (delta == 0 || !(steps < 0x1p62)) {
    invalid("cannot count from {} to {} by {}", start, limit, delta);
  }
  return static_cast<std::int64_t>(std::max(steps, 0.0));
}

Results range(Call& c) {
  c.integer("stash_type", 1);  // Half floats are always widened.
  // A user's plain numbers take the type of whichever input has one.
  const Val like = c[0] + c[1] + c[2];
  const Val start = scalar_like(c[0], like);
  const Val delta = scalar_like(c[2], like);
  const std::int64_t count =
      is_float(like.dtype())
          ? float_steps(known_number(c[0]), known_number(c[1]), known_number(c[2]))
          : integer_steps(known_int(c[0]), known_int(c[1]), known_int(c[2]));
  const Val steps = cast(c.b.iota(count), widen(start).dtype());
  return cast(steps * widen(delta) + widen(start), like.dtype());
}

Results eye_like(Call& c) {
  const Val x = with_rank("the input", c[0], 2);
  const Val diagonal = c.b.positions(x.shape(), 1) - c.b.positions(x.shape(), 0);
  return cast(equal(diagonal, c.integer("k", 0)), find_dtype(c, "dtype").value_or(x.dtype()));
}

Results one_hot(Call& c) {
  const std::int64_t depth = bounded("depth", known_int(cast(c[1], DType::int64)), 0);
  const Val values = with_shape("values", c[2], {2});
  const int rank = c[0].rank() + 1;
  const auto axis = static_cast<int>(distinct_axes({c.integer("axis", -1)}, rank)[0]);
  Val indices = unsqueeze(cast(c[0], DType::int64), axis);
  if (c.opset >= 11) indices = where(indices < 0, indices + depth, indices);
  const Val is_hot = equal(indices, along(c.b.iota(depth), axis, rank));
  return where(is_hot, pick(values, 0, 1), pick(values, 0, 0));
}

constexpr auto table = std::to_array<Operator>({
    {"Constant", constant, 0},
    {"ConstantOfShape", constant_of_shape, 1},
    {"EyeLike", eye_like, 1},
    {"OneHot", one_hot, 3},
    {"Range", range, 3},
});

}  // namespace

Table generator_operators() {
  return table;
}

}  // namespace roost::graph::ops
