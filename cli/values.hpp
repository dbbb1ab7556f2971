// The values of tensors and columns, as JSON and as text.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/output.hpp"

namespace roost::cli {

Json::array_t to_json(const Strings& values);
/// In row-major order, without nesting.
Json::array_t to_json(const Tensor& values);

/// Its name, type and shape.
Json describe_tensor(const std::string& name, const Tensor& tensor);

/// One of those, for a terminal.
std::string to_cell(const Json& value);

/// Nested lists, with a line for each row. A large tensor shows only the ends of its axes.
std::string to_text(const Tensor& tensor);

}  // namespace roost::cli
