// ONNX's numbers for element types.
#include "core/onnx_types.hpp"

#include <algorithm>
#include <array>

namespace roost {
namespace {

/// Where Roost has the type, this is its name for it.
constexpr auto names = std::to_array<std::string_view>(
    {"undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
     "int32",          "int64",      "string",         "bool",       "float16",   "float64",
     "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
     "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
     "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"});

}  // namespace

std::optional<DType> dtype_from_onnx(std::int64_t code) {
  const std::string name = onnx_type_name(code);
  for (int i = 0; i < static_cast<int>(DType::string); ++i) {
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::int64_t onnx_type_of(DType dtype) {
  return std::ranges::find(names, to_string(dtype)) - names.begin();
}

bool names_a_type(std::string_view attribute) {
  constexpr auto attributes =
      std::to_array<std::string_view>({"to", "dtype", "output_dtype", "output_datatype",
                                       "precision", "softmax_precision", "stash_type"});
  return std::ranges::count(attributes, attribute) > 0;
}

std::string onnx_type_name(std::int64_t code) {
  if (code >= 0 && code < std::ssize(names)) return std::string(names[code]);
  return "number " + std::to_string(code);
}

}  // namespace roost
