// Element types of tensors and columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace roost {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  string,  ///< UTF-8 text; for table columns only.
};

/// The bits of an IEEE half and of a bfloat16. `Tensor::as` converts to and from them.
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

/// NumPy's name: "bool", "int8", ..., "float64"; and "bfloat16", "string".
std::string_view to_string(DType dtype);
DType parse_dtype(std::string_view name);
std::size_t size_of(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int step = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8) +
                              step);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else {
    static_assert(std::is_same_v<T, double>, "not an element type");
    return DType::float64;
  }
}

}  // namespace roost
