// KServe's names for types, and the names under which sparse tensors and versions appear.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "roost/dtype.hpp"

namespace roost::protocol::http {

/// Such as "FP32".
std::string_view datatype_of(DType dtype);

/// Throws `unsupported` for BYTES, and `invalid` for a name that is no datatype.
DType parse_datatype(std::string_view name);

/// What follows the name of a sparse tensor in the names of its three parts.
inline constexpr std::array<const char*, 3> sparse_suffixes{".indices", ".values", ".dense_shape"};

/// The graph NAME/versions/N is version N of the model NAME, and NAME itself may call one of them.
/// A model without any such graph has only version 1.
inline constexpr std::string_view versions_infix = "/versions/";

/// Nothing unless `text` is a number as `to_string` writes it.
std::optional<std::uint64_t> parse_version(std::string_view text);

}  // namespace roost::protocol::http
