// Pooling over windows and over whole planes.
#include <algorithm>

#include "graph/ops/common.hpp"
#include "graph/ops/slides.hpp"

namespace roost::graph::ops {
namespace {

Shape space_of(Val x) {
  return part(with_least_rank("the input", x, 3).shape(), 2);
}

struct Pool {
  /// For every axis, with the padding that ceil_mode adds at the end.
  Slides slides;
  /// For every axis, with only the padding that was asked for.
  Slides asked;
};

Pool read_pool(Call& c) {
  const Val x = c[0];
  const Slides asked = over_all_axes(read_slides(c, space_of(x), c.need<Ints>("kernel_shape")));
  Slides slides = asked;
  if (flag(c, "ceil_mode")) {
    for (int axis = 2; axis < x.rank(); ++axis) {
      Slide& slide = slides[axis];
      const std::int64_t end = plus(x.extent(axis), slide.before);
      const std::int64_t room = plus(end, slide.after) - slide.reach();
      const std::int64_t more = (slide.stride - room % slide.stride) % slide.stride;
      // No window may start in the padding at the end.
      if (room + more < end) slide.after += more;
    }
  }
  return {slides, asked};
}

/// How many elements each window averages.
Term divisor(Call& c, const Pool& pool, DType dtype) {
  const bool counts_padding = flag(c, "count_include_pad");
  Slides slides = pool.slides;
  Shape counted = join({1, 1}, space_of(c[0]));
  std::int64_t size = 1;
  bool is_uniform = true;
  for (std::size_t axis = 2; axis < slides.size(); ++axis) {
    Slide& slide = slides[axis];
    if (counts_padding) {
      counted[axis] = plus(counted[axis], slide.before + pool.asked[axis].after);
      slide.before = 0;
      slide.after -= pool.asked[axis].after;
      if (slide.after > 0 && slide.dilation > 1) {
        unsupported(
            "ONNX's tests and runtime disagree on a dilated window that ceil_mode takes past the "
            "padding; set count_include_pad to 0");
      }
    }
    size = times(size, slide.size);
    is_uniform = is_uniform && slide.before == 0 && slide.after == 0;
  }
  // Whether ceil_mode adds padding depends on the length, which a stream does not know.
  const bool may_overhang =
      flag(c, "ceil_mode") && std::ranges::max(slides, {}, &Slide::stride).stride > 1;
  if (is_uniform && !may_overhang) return size;
  // One count for each axis, so that no plane of them need be in memory.
  Val counts;
  for (std::size_t axis = 2; axis < slides.size(); ++axis) {
    Shape line(slides.size(), 1);
    Slides along(slides.size());
    line[axis] = counted[axis];
    along[axis] = slides[axis];
    const Val count = window(Op::add, full(c.b, line, 1, dtype), along);
    counts = counts ? counts * count : count;
  }
  return counts;
}

Results average_pool(Call& c) {
  const Val x = real(c[0]);
  const Pool pool = read_pool(c);
  return cast(window(Op::add, x, pool.slides) / divisor(c, pool, x.dtype()), c[0].dtype());
}

/// Each element's place in all of `x`, with space in column-major order if asked.
Val element_numbers(Val x, bool column_major) {
  const Val numbers = x.builder().iota(x.size());
  if (!column_major) return reshape(numbers, x.shape());
  Shape shape = x.shape();
  Ints order = sequence(0, x.rank());
  std::reverse(shape.begin() + 2, shape.end());
  std::reverse(order.begin() + 2, order.end());
  return transpose(reshape(numbers, shape), order);
}

Results max_pool(Call& c) {
  const Val x = c[0];
  const Slides slides = read_pool(c).slides;
  const bool column_major = flag(c, "storage_order");
  const Val y = window(Op::max, x, slides);
  if (!c.wants(1)) return y;

  const auto windows = [&](Val of, Val fill) {
    const Val all = unfold(of, slides, fill);
    return reshape(all, join(y.shape(), {product(part(all.shape(), y.rank()))}));
  };
  const Val values = windows(x, c.b.identity(Op::max, x.dtype()));
  const Val numbers = windows(element_numbers(x, column_major), c.b.integer(-1));
  const Val is_best = (equal(values, unsqueeze(y, y.rank())) | is_nan(values)) & (numbers >= 0);
  const Val first = place_of(Op::max, cast(is_best, DType::int32), -1);
  return {y, squeeze(take_along(numbers, first, -1), {-1})};
}

Results max_unpool(Call& c) {
  const Val x = c[0];
  const Slides slides = read_slides(c, space_of(x), c.need<Ints>("kernel_shape"));
  Shape shape = x.shape();
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    shape[i + 2] =
        plus(times(shape[i + 2] - 1, slide.stride), slide.size - slide.before - slide.after);
  }
  if (c.has(2)) {
    const Shape given = known_ints(with_shape("output_shape", c[2], {x.rank()}));
    if (given != shape && c.opset < 22) {
      unsupported(
          "ONNX's releases disagree on what the indices mean with this output_shape; use opset 22 "
          "or later");
    }
    shape = given;
  }
  const Val zeros = reshape(full(c.b, shape, 0, x.dtype()), {product(shape), 1});
  const Val places = flatten(as_indices(with_shape("the indices", c[1], x.shape())));
  return reshape(scatter(zeros, places, reshape(x, {x.size(), 1}), std::nullopt), shape);
}

/// `add_up` sums the powers.
template <class Sum>
Val p_norm(Call& c, Sum add_up) {
  const double p = c.number("p", 2);
  if (!(p > 0)) invalid("p must be positive, not {}", p);
  const Val x = map(Op::abs, real(c[0]));
  const Val y =
      p == 2 ? map(Op::sqrt, add_up(x * x)) : map(Op::pow, add_up(map(Op::pow, x, p)), 1 / p);
  return cast(y, c[0].dtype());
}

Ints space_axes(Call& c) {
  return sequence(2, with_least_rank("the input", c[0], 2).rank());
}

Results lp_pool(Call& c) {
  return p_norm(c, [&](Val x) { return window(Op::add, x, read_pool(c).slides); });
}

Results global_lp_pool(Call& c) {
  return p_norm(c, [&](Val x) { return sum(x, space_axes(c)); });
}

Results global_average_pool(Call& c) {
  return cast(mean(real(c[0]), space_axes(c)), c[0].dtype());
}

constexpr auto table = std::to_array<Operator>({
    {"AveragePool", average_pool, 1},
    {"GlobalAveragePool", global_average_pool, 1},
    {"GlobalLpPool", global_lp_pool, 1},
    {"GlobalMaxPool", [](Call& c) -> Results { return reduce(Op::max, c[0], space_axes(c)); }, 1},
    {"LpPool", lp_pool, 1},
    {"MaxPool", max_pool, 1},
    {"MaxUnpool", max_unpool, 3},
});

}  // namespace

Table pool_operators() {
  return table;
}

}  // namespace roost::graph::ops
