// What the operators share: checks on attributes and known values, and small compositions.
#pragma once

#include <array>
#include <limits>

#include "core/convert.hpp"
#include "graph/operator.hpp"

namespace roost::graph::ops {

using Numbers = std::vector<double>;
inline constexpr double infinity = std::numeric_limits<double>::infinity();

// Each family's table is at the end of its file.
using Table = std::span<const Operator>;
Table activation_operators();
Table attention_operators();
Table convolution_operators();
Table detection_operators();
Table elementwise_operators();
Table generator_operators();
Table indexing_operators();
Table loss_operators();
Table norm_operators();
Table pool_operators();
Table product_operators();
Table quantization_operators();
Table recurrent_operators();
Table reduction_operators();
Table resize_operators();
Table sampling_operators();
Table selection_operators();
Table shape_operators();
Table shard_operators();
Table signal_operators();
Table slicing_operators();
Table sparse_operators();

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::unsupported, format, std::forward<Args>(args)...);
}

// Attributes and known values. Each function throws `invalid` unless its argument is as it says.

/// One of `choices`, of which the first is the default.
std::string_view choice(Call& c, std::string_view name,
                        std::initializer_list<std::string_view> choices);
bool flag(Call& c, std::string_view name, bool fallback = false);
/// From `least` up to 2³¹, so that a sum or a product of two cannot overflow.
std::int64_t bounded(std::string_view what, std::int64_t value, std::int64_t least);
/// `count` bounded values, which are all `least` by default.
Ints bounded_list(Call& c, std::string_view name, std::size_t count, std::int64_t least);
/// An attribute that holds ONNX's number for a type.
std::optional<DType> find_dtype(Call& c, std::string_view name);
/// Of one element.
std::int64_t known_int(Val x);
double known_number(Val x);
Numbers known_numbers(Val x);

// Shapes.

/// These throw `invalid` on overflow.
std::int64_t plus(std::int64_t a, std::int64_t b);
std::int64_t times(std::int64_t a, std::int64_t b);
std::int64_t product(const Shape& shape);
/// `a / b` for a positive `b` that divides `a`.
std::int64_t exact_quotient(std::string_view what, std::int64_t a, std::int64_t b);
/// `a / b` rounded up, for `a` from 0 up and `b` from 1 up.
inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0);
}
/// `from`, `from + 1`, ... below `to`.
Ints sequence(std::int64_t from, std::int64_t to);
/// The extents from `from` below `to`, or to the end.
Shape part(const Shape& shape, std::size_t from, std::size_t to = SIZE_MAX);
Shape join(Shape front, const Shape& back);
/// From 0 up, in the given order, and each once.
Ints distinct_axes(Ints axes, std::int64_t rank);

// Values.

Val with_rank(std::string_view what, Val x, int rank);
Val with_least_rank(std::string_view what, Val x, int rank);
Val with_shape(std::string_view what, Val x, const Shape& shape);
/// int64, from any integer type.
Val as_indices(Val x);
/// One element, as a scalar of the type of `like`.
Val scalar_like(Val x, Val like);
/// Null unless `x` is a constant.
const prim::Literal* literal(Val x);
Val full(Builder& b, const Shape& shape, double value, DType dtype);
/// Half floats as float32; anything else as it is.
Val widen(Val x);
/// Likewise, but `x` must be a float.
Val real(Val x);
Val flatten(Val x);
/// A list, set up to broadcast along `axis` of a value of `rank`.
Val along(Val list, int axis, int rank);
/// Without `axes`, whose extents must be 1.
Val squeeze(Val x, const Ints& axes);
/// The slice at one place, without that axis.
Val pick(Val x, std::int64_t axis, std::int64_t place);
Val flip(Val x, std::int64_t axis);
/// Each slice along `axis`, `count` times in a row.
Val repeat(Val x, int axis, std::int64_t count);
/// As `pad` on one axis, but a negative amount cuts.
Val pad_axis(Val x, int axis, std::int64_t before, std::int64_t after, Val fill);
Val is_nan(Val x);
Val clamp(Val x, const Term& low, const Term& high);
/// The remainder that has the sign of `b`.
Val modulo(Val a, const Term& b);
/// Floats rounded to the nearest value of an integer type, which they stay inside.
Val saturate(Val x, DType dtype);
/// The axes stay, with extent 1.
Val sum(Val x, const Ints& axes);
Val mean(Val x, const Ints& axes);
Val log_softmax(Val x, std::int64_t axis);
/// int64: the first or last place of the `op` (min or max), or of a NaN. The axis stays.
Val place_of(Op op, Val x, std::int64_t axis, bool last = false);
/// int64: where a list of bools is true. It breaks the run, to learn their number.
Val true_places(Val mask);

}  // namespace roost::graph::ops
