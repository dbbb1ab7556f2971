// What the operators share.
#include "graph/ops/common.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/onnx_types.hpp"
#include "core/text.hpp"

namespace roost::graph::ops {
namespace {

Val single(Val x) {
  if (x.size() != 1) invalid("expected one value, not shape {}", to_string(x.shape()));
  return x;
}

}  // namespace

std::string_view choice(Call& c, std::string_view name,
                        std::initializer_list<std::string_view> choices) {
  const std::string given = c.text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    invalid("{} is {}, not one of {}", name, quote(given), fmt::join(choices, ", "));
  }
  return *found;
}

bool flag(Call& c, std::string_view name, bool fallback) {
  return c.integer(name, fallback) != 0;
}

std::int64_t bounded(std::string_view what, std::int64_t value, std::int64_t least) {
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (value < least || value > most) {
    invalid("{} must be from {} to {}, not {}", what, least, most, value);
  }
  return value;
}

Ints bounded_list(Call& c, std::string_view name, std::size_t count, std::int64_t least) {
  Ints list = c.find<Ints>(name).value_or(Ints(count, least));
  if (list.size() != count) invalid("{} needs {} values, not {}", name, count, list.size());
  for (const std::int64_t value : list) bounded(name, value, least);
  return list;
}

std::optional<DType> find_dtype(Call& c, std::string_view name) {
  const std::int64_t code = c.integer(name, 0);
  if (code == 0) return std::nullopt;
  const std::optional<DType> dtype = dtype_from_onnx(code);
  if (!dtype) unsupported("Roost has no type {}", onnx_type_name(code));
  return dtype;
}

std::int64_t known_int(Val x) {
  return known_ints(single(x))[0];
}

double known_number(Val x) {
  return known_numbers(single(x))[0];
}

Numbers known_numbers(Val x) {
  const Tensor tensor = known(x).as(DType::float64);
  const auto values = tensor.values<double>();
  return {values.begin(), values.end()};
}

std::int64_t plus(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) invalid("the size {} + {} overflows", a, b);
  return result;
}

std::int64_t times(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) invalid("the size {} x {} overflows", a, b);
  return result;
}

std::int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, times);
}

std::int64_t exact_quotient(std::string_view what, std::int64_t a, std::int64_t b) {
  if (b <= 0 || a % b != 0) invalid("{} {} cannot be divided into {} equal parts", a, what, b);
  return a / b;
}

Ints sequence(std::int64_t from, std::int64_t to) {
  Ints list(std::max<std::int64_t>(to - from, 0));
  std::iota(list.begin(), list.end(), from);
  return list;
}

Shape part(const Shape& shape, std::size_t from, std::size_t to) {
  to = std::min(to, shape.size());
  return {shape.begin() + std::min(from, to), shape.begin() + to};
}

Shape join(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Ints distinct_axes(Ints axes, std::int64_t rank) {
  std::vector<bool> seen(rank);
  for (std::int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) invalid("axis {} is outside {} axes", axis, rank);
    if (axis < 0) axis += rank;
    if (seen[axis]) invalid("axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Val with_rank(std::string_view what, Val x, int rank) {
  if (x.rank() != rank) invalid("{} needs {} axes, not shape {}", what, rank, to_string(x.shape()));
  return x;
}

Val with_least_rank(std::string_view what, Val x, int rank) {
  if (x.rank() < rank) {
    invalid("{} needs {} or more axes, not shape {}", what, rank, to_string(x.shape()));
  }
  return x;
}

Val with_shape(std::string_view what, Val x, const Shape& shape) {
  if (x.shape() != shape) {
    invalid("{} needs shape {}, not {}", what, to_string(shape), to_string(x.shape()));
  }
  return x;
}

Val as_indices(Val x) {
  if (is_float(x.dtype()) || x.dtype() == DType::boolean) {
    invalid("indices must be integers, not {}", to_string(x.dtype()));
  }
  return cast(x, DType::int64);
}

Val scalar_like(Val x, Val like) {
  return reshape(typed(single(x), x.builder(), like.dtype()), {});
}

const prim::Literal* literal(Val x) {
  return x.definition().as<prim::Literal>();
}

Val full(Builder& b, const Shape& shape, double value, DType dtype) {
  return broadcast_to(b.number(value, dtype), shape);
}

Val widen(Val x) {
  const bool is_half = x.dtype() == DType::float16 || x.dtype() == DType::bfloat16;
  return is_half ? cast(x, DType::float32) : x;
}

Val real(Val x) {
  if (!is_float(x.dtype())) invalid("expected floats, not {}", to_string(x.dtype()));
  return widen(x);
}

Val flatten(Val x) {
  return reshape(x, {x.size()});
}

Val along(Val list, int axis, int rank) {
  Shape shape(rank, 1);
  if (axis < 0 || axis >= rank) invalid("there is no axis {} among {}", axis, rank);
  shape[axis] = list.size();
  return reshape(list, std::move(shape));
}

Val squeeze(Val x, const Ints& axes) {
  Shape shape = x.shape();
  for (const std::int64_t axis : distinct_axes(axes, x.rank())) {
    if (shape[axis] != 1) invalid("axis {} of {} is not 1", axis, to_string(x.shape()));
    shape[axis] = -1;
  }
  std::erase(shape, -1);
  return reshape(x, std::move(shape));
}

Val pick(Val x, std::int64_t axis, std::int64_t place) {
  return squeeze(slice(x, axis, place, 1), {axis});
}

Val flip(Val x, std::int64_t axis) {
  const std::int64_t extent = x.extent(axis);
  return extent == 0 ? x : slice(x, axis, extent - 1, extent, -1);
}

Val repeat(Val x, int axis, std::int64_t count) {
  Shape spread = x.shape();
  Shape merged = x.shape();
  spread.insert(spread.begin() + axis + 1, count);
  merged[axis] = times(merged[axis], count);
  return reshape(broadcast_to(unsqueeze(x, axis + 1), spread), std::move(merged));
}

Val pad_axis(Val x, int axis, std::int64_t before, std::int64_t after, Val fill) {
  const std::int64_t extent = x.extent(axis);
  const std::int64_t total = plus(plus(extent, before), after);
  if (total < 0) invalid("pads of {} and {} cut more than {} elements", before, after, extent);
  const std::int64_t start = -std::clamp<std::int64_t>(before, -extent, 0);
  const std::int64_t kept =
      std::max<std::int64_t>(extent - start + std::min<std::int64_t>(after, 0), 0);
  if (before < 0 || after < 0) x = slice(x, axis, kept == 0 ? 0 : start, kept);
  if (kept == total) return x;
  Ints front(x.rank());
  Ints back(x.rank());
  front[axis] = std::clamp<std::int64_t>(before, 0, total);
  back[axis] = total - kept - front[axis];
  return pad(x, front, back, fill);
}

Val is_nan(Val x) {
  return !equal(x, x);
}

Val clamp(Val x, const Term& low, const Term& high) {
  return minimum(maximum(x, low), high);
}

Val modulo(Val a, const Term& b) {
  const Val rest = map(Op::rem, a, b);
  const Val divisor = typed(b, a.builder(), rest.dtype());
  const Val is_negative = divisor < 0;
  const Val zero =
      is_float(rest.dtype()) ? where(is_negative, a.builder().number(-0.0, rest.dtype()), 0) : rest;
  return where(equal(rest, 0), zero, where(equal(rest < 0, is_negative), rest, rest + divisor));
}

Val saturate(Val x, DType dtype) {
  const int bits = static_cast<int>(size_of(dtype)) * 8 - is_signed_integer(dtype);
  const double end = std::ldexp(1.0, bits);
  if (bits > std::numeric_limits<float>::digits) x = cast(x, DType::float64);
  const double high = std::floor(std::nextafter(end, 0.0));
  return cast(clamp(map(Op::round, x), is_signed_integer(dtype) ? -end : 0.0, high), dtype);
}

Val sum(Val x, const Ints& axes) {
  return reduce(Op::add, x, axes);
}

Val mean(Val x, const Ints& axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count = times(count, x.extent(axis));
  return sum(x, axes) / count;
}

Val log_softmax(Val x, std::int64_t axis) {
  const Val wide = real(x);
  const Val shifted = wide - reduce(Op::max, wide, {axis});
  return cast(shifted - map(Op::log, sum(map(Op::exp, shifted), {axis})), x.dtype());
}

Val place_of(Op op, Val x, std::int64_t axis, bool last) {
  const std::int64_t extent = x.extent(axis);
  if (extent == 0) invalid("axis {} of {} is empty", axis, to_string(x.shape()));
  Val is_best = equal(x, reduce(op, x, {axis}));
  if (is_float(x.dtype())) is_best = is_best | is_nan(x);
  const Val places = x.builder().positions(x.shape(), x.axis(axis));
  return reduce(last ? Op::max : Op::min, where(is_best, places, last ? 0 : extent - 1), {axis});
}

Val true_places(Val mask) {
  Builder& b = mask.builder();
  const Val ones = cast(mask, DType::int64);
  const std::int64_t count = known_int(sum(ones, {0}));
  // The others all go to one spare row.
  const Val targets = where(mask, scan(Op::add, ones, 0) - 1, count);
  const Val places = scatter(full(b, {count + 1, 1}, 0, DType::int64), targets,
                             unsqueeze(b.iota(mask.size()), 1), std::nullopt);
  return flatten(slice(places, 0, 0, count));
}

}  // namespace roost::graph::ops
