// Conversion between element types, which rounds floats and otherwise never changes a value.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/fail.hpp"
#include "roost/tensor.hpp"

namespace roost {

/// Calls `visitor` with a value of the element type.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::int8: return visitor(std::int8_t{});
    case DType::int16: return visitor(std::int16_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::uint16: return visitor(std::uint16_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::string: break;
  }
  invalid("a tensor cannot hold {} values", to_string(dtype));
}

constexpr bool is_float(DType dtype) {
  return dtype >= DType::float16 && dtype <= DType::float64;
}

constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::int64;
}

/// Says in a user's terms what an element is, such as "the vector of id 7".
using Describe = std::function<std::string(std::size_t index)>;

/// As `Tensor::as`; the error names the offending element through `describe`.
Tensor convert(const Tensor& tensor, DType dtype, const Describe& describe);

/// `value` rounded to a float type; `value` itself where that type would overflow.
double round_to(DType dtype, double value);

/// Throws `invalid` if a row of a float32 or float16 matrix holds a NaN or an infinity or, unless
/// `allow_zero`, nothing but zeros. `describe` is given the row.
void check_rows(const Tensor& matrix, bool allow_zero, const Describe& describe);

}  // namespace roost
