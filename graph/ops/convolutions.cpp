// Convolutions and their transposes.
#include "graph/ops/common.hpp"
#include "graph/ops/slides.hpp"

namespace roost::graph::ops {
namespace {

Val add_bias(Call& c, Val y) {
  if (!c.has(2)) return y;
  return y + along(with_shape("the bias", c[2], {y.extent(1)}), 1, y.rank());
}

Results convolve(Call& c) {
  const std::int64_t groups = bounded("group", c.integer("group", 1), 1);
  return add_bias(c, conv(c[0], c[1], filter_slides(c, c[0], c[1]), groups));
}

/// With zeros between the elements along `axis`, which end up `step` apart.
Val spread(Val x, int axis, std::int64_t step, Val zero) {
  if (step == 1) return x;
  Shape shape = x.shape();
  shape[axis] = times(shape[axis], step);
  return reshape(pad_axis(unsqueeze(x, axis + 1), axis + 1, 0, step - 1, zero), shape);
}

/// All that a transposed convolution reaches, and perhaps zeros after it.
///
/// Outputs that are a stride apart use the same taps. So each such phase is a filter of one plain
/// convolution, and no product is spent on zeros between the inputs.
Val transposed(Val x, Val w, const Slides& slides, std::int64_t groups) {
  const int rank = static_cast<int>(slides.size());
  const Val zero = x.builder().number(0, w.dtype());
  const std::int64_t depth = exact_quotient("channels", w.extent(0), groups);
  const std::int64_t filters = times(groups, w.extent(1));
  Shape split{groups, depth, w.extent(1)};
  Shape strides;
  Shape taps;
  Slides plain;
  for (int i = 0; i < rank; ++i) {
    const Slide& slide = slides[i];
    const std::int64_t count = ceil_div(slide.reach(), slide.stride);
    w = spread(w, i + 2, slide.dilation, zero);
    w = pad_axis(w, i + 2, 0, count * slide.stride - w.extent(i + 2), zero);
    split = join(std::move(split), {count, slide.stride});
    strides.push_back(slide.stride);
    taps.push_back(count);
    plain.push_back({.size = count, .before = count - 1, .after = count - 1});
  }
  w = reshape(w, split);
  Ints order{0, 2};
  for (int i = 0; i < rank; ++i) order.push_back(4 + 2 * i);
  order.push_back(1);
  for (int i = 0; i < rank; ++i) {
    order.push_back(3 + 2 * i);
    w = flip(w, 3 + 2 * i);
  }
  w = reshape(transpose(w, order), join({times(filters, product(strides)), depth}, taps));

  const Val phases = conv(x, w, plain, groups);
  const Shape space = part(phases.shape(), 2);
  const Shape front{x.extent(0), filters};
  Shape whole = front;
  order = {0, 1};
  for (int i = 0; i < rank; ++i) {
    order = join(std::move(order), {2 + rank + i, 2 + i});
    whole.push_back(times(space[i], strides[i]));
  }
  return reshape(transpose(reshape(phases, join(join(front, strides), space)), order), whole);
}

Results convolve_transposed(Call& c) {
  const Val x = c[0];
  const Slides slides = filter_slides(c, x, c[1]);
  const std::size_t rank = slides.size();
  const std::string padding = c.text("auto_pad", "NOTSET");
  const Ints extra = bounded_list(c, "output_padding", rank, 0);
  Shape wanted = c.find<Ints>("output_shape").value_or(Shape{});
  if (wanted.size() == rank + 2) wanted = part(wanted, 2);
  if (!wanted.empty() && wanted.size() != rank) invalid("output_shape needs {} values", rank);

  Val y = transposed(x, c[1], slides, bounded("group", c.integer("group", 1), 1));
  for (std::size_t i = 0; i < rank; ++i) {
    const Slide& slide = slides[i];
    const int axis = static_cast<int>(i) + 2;
    const std::int64_t strided = times(x.extent(axis), slide.stride);
    const std::int64_t reached = plus(strided - slide.stride, slide.reach() + extra[i]);
    std::int64_t before = slide.before;
    std::int64_t extent = reached - slide.before - slide.after;
    if (!wanted.empty() || padding.starts_with("SAME")) {
      extent = wanted.empty() ? strided : bounded("output_shape", wanted[i], 0);
      const std::int64_t cut = std::max<std::int64_t>(reached - extent, 0);
      before = padding == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
    }
    y = pad_axis(y, axis, -before, before + extent - y.extent(axis), c.b.number(0, y.dtype()));
  }
  return add_bias(c, y);
}

Results causal_convolve(Call& c) {
  const Val x = with_rank("the input", c[0], 3);
  const Val w = with_rank("the weights", c[1], 3);
  const Slide slide{.size = bounded("the window's size", w.extent(2), 1),
                    .dilation = bounded("dilation", c.integer("dilation", 1), 1)};
  const Shape state{x.extent(0), x.extent(1), slide.reach() - 1};
  const Val past =
      c.has(3) ? with_shape("past_state", c[3], state) : full(c.b, state, 0, x.dtype());
  const Val history = concat({past, x}, 2);
  Val y = x.size() == 0 ? widen(x) : conv(widen(history), widen(w), {slide}, x.extent(1));
  if (c.has(2)) y = y + along(widen(with_shape("the bias", c[2], {x.extent(1)})), 1, 3);
  if (choice(c, "activation", {"none", "silu", "swish"}) != "none") y = y * map(Op::sigmoid, y);
  return {cast(y, x.dtype()), pad_axis(history, 2, -x.extent(2), 0, {})};
}

Results columns_to_image(Call& c) {
  const Val x = with_rank("the input", c[0], 3);
  const Shape image = known_ints(c[1]);
  const Shape block = known_ints(c[2]);
  const Slides slides = read_slides(c, image, block);
  const std::int64_t pixels = product(image);
  const std::int64_t taps = product(block);
  const std::int64_t channels = exact_quotient("rows", x.extent(1), taps);
  // What falls in the padding goes to one spare pixel.
  const Val places = flatten(unfold(reshape(c.b.iota(pixels), image), slides, c.b.integer(pixels)));
  with_shape("the input", x, {x.extent(0), x.extent(1), places.size() / taps});
  const std::int64_t planes = times(x.extent(0), channels);
  const Val updates = transpose(reshape(x, {planes, taps, x.extent(2)}), {2, 1, 0});
  const Val sums = scatter(full(c.b, {plus(pixels, 1), planes}, 0, x.dtype()), places,
                           reshape(updates, {places.size(), planes}), Op::add);
  return reshape(transpose(slice(sums, 0, 0, pixels), {1, 0}),
                 join({x.extent(0), channels}, image));
}

constexpr auto table = std::to_array<Operator>({
    {"CausalConvWithState", causal_convolve, 4},
    {"Col2Im", columns_to_image, 3},
    {"Conv", convolve, 3},
    {"ConvTranspose", convolve_transposed, 3},
});

}  // namespace

Table convolution_operators() {
  return table;
}

}  // namespace roost::graph::ops
