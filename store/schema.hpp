// A table's definition: its checks, its columns and its shards.
#pragma once

#include <string>
#include <vector>

#include "core/convert.hpp"
#include "device/portable.hpp"
#include "roost/request.hpp"

namespace roost {

/// Throws `invalid` unless a table can be made from `spec`.
void check_spec(const TableSpec& spec);

/// The same text for equal definitions, whatever the order of their columns.
std::string describe_spec(TableSpec spec);

inline std::uint32_t shard_of(std::int64_t id, std::int64_t shards) {
  return shards == 1 ? 0 : mix(id) % shards;
}

/// The place of a column in `spec.columns`.
std::uint32_t column_index(const TableSpec& spec, const std::string& name);

}  // namespace roost
