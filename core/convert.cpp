// Conversion between element types, which rounds floats and otherwise never changes a value.
#include "core/convert.hpp"

#include <fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

namespace roost {
namespace {

template <class T>
constexpr bool is_half = std::is_enum_v<T>;

// Any byte may arrive as a bool, so it is never read as one.
enum class Flag : std::uint8_t {};

template <class T>
auto arithmetic(T value) {
  if constexpr (std::is_same_v<T, Flag>) {
    return static_cast<std::uint8_t>(value != Flag{});
  } else if constexpr (std::is_same_v<T, Float16>) {
    return fp16_ieee_to_fp32_value(static_cast<std::uint16_t>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
  } else {
    return value;
  }
}

// Rounds to odd, so that rounding on to a half gives what one rounding would.
float narrow(double value) {
  const auto near = static_cast<float>(value);
  auto bits = std::bit_cast<std::uint32_t>(near);
  bits -= static_cast<std::uint32_t>(std::abs(near) > std::abs(value));
  return std::bit_cast<float>(bits | static_cast<std::uint32_t>(near != value));
}

template <class To, class From>
To to_float(From value) {
  if constexpr (!is_half<To>) {
    return static_cast<To>(value);
  } else if constexpr (!std::is_same_v<From, float>) {
    return to_float<To>(narrow(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return Float16{fp16_ieee_from_fp32_value(value)};
  } else {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    return static_cast<BFloat16>(std::isnan(value) ? 0x7fc0 : even);
  }
}

// Stores `value` as a `To`, and says whether that type holds it.
template <class To, class From>
bool store(From value, To& out) {
  if constexpr (std::is_same_v<To, bool>) {
    out = value != 0;
    return value == 0 || value == 1;
  } else if constexpr (!std::is_integral_v<To>) {
    out = to_float<To>(value);
    return std::isinf(arithmetic(out)) == std::isinf(value);
  } else if constexpr (std::is_integral_v<From>) {
    out = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    return std::in_range<To>(value);
  } else {
    // Both ends are zero or a power of two, and so exact as floats.
    constexpr auto low = static_cast<From>(std::numeric_limits<To>::min());
    constexpr auto end = static_cast<From>(To{1} << (std::numeric_limits<To>::digits - 1)) * 2;
    out = static_cast<To>(value >= low && value < end ? value : 0);
    return static_cast<From>(out) == value;
  }
}

template <class To, class From>
bool store_all(const From* from, To* to, std::size_t count) {
  int misfits = 0;
  for (std::size_t i = 0; i < count; ++i) misfits |= store(arithmetic(from[i]), to[i]) ? 0 : 1;
  return misfits == 0;
}

template <class Bits>
void check_bits(const Tensor& matrix, Bits infinity, bool allow_zero, const Describe& describe) {
  const auto width = static_cast<std::size_t>(matrix.shape()[1]);
  const auto* bits = reinterpret_cast<const Bits*>(matrix.data());
  for (std::int64_t row = 0; row < matrix.shape()[0]; ++row, bits += width) {
    Bits largest = 0;
    for (std::size_t i = 0; i < width; ++i) {
      largest = std::max<Bits>(largest, bits[i] & std::numeric_limits<Bits>::max());
    }
    if (largest > infinity) invalid("{} holds NaN", describe(row));
    if (largest == infinity) invalid("{} holds infinity", describe(row));
    if (largest == 0 && !allow_zero) invalid("{} is zero, which has no cosine", describe(row));
  }
}

}  // namespace

Tensor convert(const Tensor& tensor, DType dtype, const Describe& describe) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  std::string misfit;
  std::size_t index = 0;
  visit_dtype(tensor.dtype(), [&]<class Element>(Element) {
    using From = std::conditional_t<std::is_same_v<Element, bool>, Flag, Element>;
    const auto* from = reinterpret_cast<const From*>(tensor.data());
    const bool fits = visit_dtype(dtype, [&]<class To>(To scratch) {
      if (store_all(from, result.values<To>().data(), tensor.size())) return true;
      while (index + 1 < tensor.size() && store(arithmetic(from[index]), scratch)) ++index;
      return false;
    });
    if (!fits) misfit = fmt::format("{}", arithmetic(from[index]));
  });
  if (!misfit.empty()) {
    invalid("{} has the value {}, which {} cannot hold", describe(index), misfit, to_string(dtype));
  }
  return result;
}

double round_to(DType dtype, double value) {
  return visit_dtype(dtype, [&]<class To>(To rounded) {
    return store(value, rounded) ? static_cast<double>(arithmetic(rounded)) : value;
  });
}

void check_rows(const Tensor& matrix, bool allow_zero, const Describe& describe) {
  if (matrix.dtype() == DType::float16) {
    check_bits<std::int16_t>(matrix, 0x7c00, allow_zero, describe);
  } else {
    check_bits<std::int32_t>(matrix, 0x7f800000, allow_zero, describe);
  }
}

}  // namespace roost
