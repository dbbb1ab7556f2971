// A table's definition, and the checks of a request's parts against it.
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

/// int64 [ids].
Tensor checked_ids(const Tensor& ids);

/// `vectors` as [rows, dim]. `what` says what they are.
Tensor as_matrix(const TableSpec& spec, const Tensor& vectors, std::string_view what);

/// A matrix converted to `dtype`, with values that the metric accepts. `describe` is given a row.
Tensor checked_values(const TableSpec& spec, const Tensor& matrix, DType dtype,
                      const Describe& describe);

/// float32 [queries, dim].
Tensor checked_queries(const TableSpec& spec, const Tensor& queries);

/// The rows of a write, in the table's own types.
struct WriteRows {
  Tensor ids;
  std::optional<Tensor> vectors;
  /// Each has a value for every row, or one for all.
  std::vector<Column> columns;
};

/// Checks a write and keeps the rows that fall to `shard`, and of each id only the last.
WriteRows checked_rows(const TableSpec& spec, std::uint32_t shard, const Tensor& ids,
                       const Tensor* vectors, const std::vector<Column>& columns);

}  // namespace roost
