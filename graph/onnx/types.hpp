// ONNX's numbers for element types.
#pragma once

#include <optional>
#include <string>

#include "roost/dtype.hpp"

namespace roost::graph {

/// Nothing if Roost's tensors cannot have that type.
std::optional<DType> dtype_from_onnx(std::int64_t code);

std::string onnx_type_name(std::int64_t code);

}  // namespace roost::graph
