// ONNX's numbers for element types.
#pragma once

#include <optional>
#include <string>

#include "roost/dtype.hpp"

namespace roost {

/// Nothing if Roost's tensors cannot have that type.
std::optional<DType> dtype_from_onnx(std::int64_t code);

std::int64_t onnx_type_of(DType dtype);
std::string onnx_type_name(std::int64_t code);

/// Whether an attribute of that name holds such a number.
bool names_a_type(std::string_view attribute);

}  // namespace roost
