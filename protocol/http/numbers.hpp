// A tensor's elements as the text of JSON, with no value changed either way.
#pragma once

#include <string_view>

#include "protocol/http/blocks.hpp"

namespace roost::protocol::http {

/// Stores the value that `text` spells as an element of `to`; false if the type cannot hold it.
using ReadNumber = bool (*)(std::string_view text, std::byte* to, std::size_t index);

/// Floats are rounded once, and may be NaN, Infinity or -Infinity. `dtype` is not a half.
ReadNumber number_reader(DType dtype);

/// Appends a flat list, with each float in the fewest digits that give it back. Throws `exhausted`
/// once `json` passes `Limits::http_json_bytes`.
void write_numbers(const Tensor& tensor, Blocks& json);

}  // namespace roost::protocol::http
