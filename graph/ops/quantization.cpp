// Linear quantisation, and products of quantised values, whose integer sums are exact.
#include "graph/ops/common.hpp"
#include "graph/ops/slides.hpp"

namespace roost::graph::ops {
namespace {

/// A scale or zero point for the whole of `x`, for each slice along an axis, or for each block.
Val spread_over(Call& c, Val parameter, Val x) {
  const std::int64_t block = bounded("block_size", c.integer("block_size", 0), 0);
  const std::int64_t given_axis = c.integer("axis", 1);
  if (block == 0 && parameter.size() == 1) return reshape(parameter, {});
  const int axis = x.axis(given_axis);
  const std::int64_t extent = x.extent(axis);
  if (block == 0) {
    return along(with_shape("a scale or zero point", parameter, {extent}), axis, x.rank());
  }
  Shape blocks = x.shape();
  blocks[axis] = ceil_div(extent, block);
  with_shape("a scale or zero point", parameter, blocks);
  return slice(repeat(parameter, axis, std::min(block, extent)), axis, 0, extent);
}

/// `steps` is the value over its scale.
Val to_levels(Val steps, Val zero_point) {
  if (is_float(zero_point.dtype()) || zero_point.dtype() == DType::boolean) {
    invalid("cannot quantise to {}", to_string(zero_point.dtype()));
  }
  return saturate(map(Op::round, steps) + cast(zero_point, steps.dtype()), zero_point.dtype());
}

Results quantize(Call& c) {
  flag(c, "saturate");  // It concerns only 8-bit floats.
  const Val x = c[0];
  const DType levels = find_dtype(c, "output_dtype").value_or(DType::uint8);
  const Val zero_point = c.has(2) ? spread_over(c, c[2], x) : c.b.number(0, levels);
  DType precision = find_dtype(c, "precision").value_or(c[1].dtype());
  if (!is_float(precision)) precision = DType::float64;
  const Val steps = widen(cast(x, precision)) / widen(cast(spread_over(c, c[1], x), precision));
  return to_levels(widen(cast(steps, precision)), zero_point);
}

Results dequantize(Call& c) {
  const Val x = c[0];
  const Val scale = real(spread_over(c, c[1], x));
  Val steps = cast(x, scale.dtype());
  if (c.has(2)) steps = steps - cast(spread_over(c, c[2], x), scale.dtype());
  return cast(steps * scale, find_dtype(c, "output_dtype").value_or(c[1].dtype()));
}

Results quantize_dynamically(Call& c) {
  const Val x = real(c[0]);
  const Ints axes = sequence(0, x.rank());
  const Val low = minimum(squeeze(reduce(Op::min, x, axes), axes), 0);
  const Val high = maximum(squeeze(reduce(Op::max, x, axes), axes), 0);
  const Val scale = where(equal(high, low), 1, (high - low) / 255);
  const Val zero_point = saturate(-low / scale, DType::uint8);
  return {to_levels(x / scale, zero_point), scale, zero_point};
}

/// One value, or one for each slice along `axis` of a value of `rank`.
Val per_slice(Val parameter, int axis, int rank) {
  if (parameter.size() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 && axis >= 0 ? along(parameter, axis, rank) : parameter;
}

/// A byte minus its zero point, as float32.
Val centred(Call& c, std::size_t input, std::size_t zero_point, int axis) {
  const Val x = c[input];
  if (x.dtype() != DType::int8 && x.dtype() != DType::uint8) {
    invalid("expected int8 or uint8, not {}", to_string(x.dtype()));
  }
  const Val wide = cast(x, DType::float32);
  if (!c.has(zero_point)) return wide;
  const Val zero = per_slice(typed(c[zero_point], c.b, x.dtype()), axis, x.rank());
  return wide - broadcast_to(cast(zero, DType::float32), x.shape());
}

/// int32, from centred bytes. The float kernels are the fast ones, and are exact for short sums.
Val exact_product(Val a, Val b) {
  constexpr std::int64_t exact_terms = 256;  // 256 * 255 * 255 < 2^24
  constexpr std::int64_t most_parts = 128;
  const std::int64_t terms = a.extent(-1);
  const int b_axis = std::max(b.rank() - 2, 0);
  if (terms != b.extent(b_axis) || terms == 0 || terms > exact_terms * most_parts) {
    return matmul(cast(a, DType::int32), cast(b, DType::int32));
  }
  Val total;
  for (std::int64_t start = 0; start < terms; start += exact_terms) {
    const std::int64_t count = std::min(exact_terms, terms - start);
    const Val some =
        cast(matmul(slice(a, -1, start, count), slice(b, b_axis, start, count)), DType::int32);
    total = total ? total + some : some;
  }
  return total;
}

/// Likewise. A convolution kernel may transform its operands, which would not be exact.
Val exact_convolution(Call& c, Val x, Val w) {
  const Slides slides = over_all_axes(filter_slides(c, x, w));
  const std::int64_t groups = bounded("group", c.integer("group", 1), 1);
  if (exact_quotient("channels", x.extent(1), groups) != w.extent(1)) {
    invalid("weights of {} do not suit {}", to_string(w.shape()), to_string(x.shape()));
  }
  const std::int64_t filters = exact_quotient("filters", w.extent(0), groups);
  const std::int64_t terms = product(part(w.shape(), 1));
  const int rank = x.rank();
  const Val windows = unfold(x, slides, c.b.number(0, x.dtype()));
  const Shape space = part(windows.shape(), 2, rank);
  const Ints order = join(join({0, 1}, sequence(rank, 2 * rank)), sequence(2, rank));
  const Val columns =
      reshape(transpose(windows, order), {x.extent(0), groups, terms, product(space)});
  return reshape(exact_product(reshape(w, {groups, filters, terms}), columns),
                 join({x.extent(0), w.extent(0)}, space));
}

Results integer_matmul(Call& c) {
  return exact_product(centred(c, 0, 2, c[0].rank() - 2), centred(c, 1, 3, c[1].rank() - 1));
}

Results integer_convolution(Call& c) {
  return exact_convolution(c, centred(c, 0, 2, -1), centred(c, 1, 3, 0));
}

/// The operands' scales are inputs 1 and 4; the result's scale and zero point are 6 and 7.
Val requantize(Call& c, Val sums, int first_axis, int second_axis) {
  const auto parameter = [&](std::size_t input, int axis) {
    return per_slice(c[input], axis, sums.rank());
  };
  const Val scale = real(parameter(1, first_axis)) * real(parameter(4, second_axis)) /
                    real(parameter(6, first_axis));
  const Val steps = cast(sums, DType::float64) * cast(scale, DType::float64);
  return to_levels(steps, parameter(7, first_axis));
}

Results quantized_matmul(Call& c) {
  const Val sums =
      exact_product(centred(c, 0, 2, c[0].rank() - 2), centred(c, 3, 5, c[3].rank() - 1));
  return requantize(c, sums, sums.rank() - 2, sums.rank() - 1);
}

Results quantized_convolution(Call& c) {
  Val sums = exact_convolution(c, centred(c, 0, 2, -1), centred(c, 3, 5, 0));
  if (c.has(8)) sums = sums + along(with_shape("the bias", c[8], {sums.extent(1)}), 1, sums.rank());
  return requantize(c, sums, -1, 1);
}

constexpr auto table = std::to_array<Operator>({
    {"ConvInteger", integer_convolution, 4},
    {"DequantizeLinear", dequantize, 3},
    {"DynamicQuantizeLinear", quantize_dynamically, 1},
    {"MatMulInteger", integer_matmul, 4},
    {"QLinearConv", quantized_convolution, 9},
    {"QLinearMatMul", quantized_matmul, 8},
    {"QuantizeLinear", quantize, 3},
});

}  // namespace

Table quantization_operators() {
  return table;
}

}  // namespace roost::graph::ops
