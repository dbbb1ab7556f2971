// A table's definition: its checks, its columns and its shards.
#include "store/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost {
void check_spec(const TableSpec& spec) {
  if (spec.dim < 1 || spec.dim > Limits::vector_width) {
    invalid("dim is {}; use 1 to {}", spec.dim, Limits::vector_width);
  }
  if (spec.dtype != DType::float32 && spec.dtype != DType::float16) {
    invalid("vectors are float32 or float16, not {}", to_string(spec.dtype));
  }
  if (spec.shards < 1 || spec.shards > Limits::table_shards) {
    invalid("shards is {}; use 1 to {}", spec.shards, Limits::table_shards);
  }
  if (spec.columns.size() > Limits::table_columns) {
    invalid("there are {} columns; the limit is {}", spec.columns.size(), Limits::table_columns);
  }
  std::set<std::string_view> names;
  for (const ColumnSpec& column : spec.columns) {
    check_name("column", column.name);
    if (column.name == "id" || column.name == "vector") {
      invalid("the column name {} is reserved", quote(column.name));
    }
    if (!names.insert(column.name).second) invalid("column {} is named twice", quote(column.name));
  }
  describe_spec(spec);  // Refuses numbers that are no metric or dtype.
}

std::string describe_spec(TableSpec spec) {
  std::ranges::sort(spec.columns, {}, &ColumnSpec::name);
  Strings columns;
  for (const auto& [name, dtype] : spec.columns) {
    columns.push_back(fmt::format("{:?}: {}", name, to_string(dtype)));
  }
  return fmt::format("dim={}, metric={}, dtype={}, shards={}, durable={}, columns={{{}}}", spec.dim,
                     to_string(spec.metric), to_string(spec.dtype), spec.shards, spec.durable,
                     fmt::join(columns, ", "));
}

std::uint32_t column_index(const TableSpec& spec, const std::string& name) {
  const auto found = std::ranges::find(spec.columns, name, &ColumnSpec::name);
  if (found != spec.columns.end()) return found - spec.columns.begin();
  Strings names;
  for (const ColumnSpec& column : spec.columns) names.push_back(quote(column.name));
  invalid("there is no column {}; the columns are [{}]", quote(name), fmt::join(names, ", "));
}

}  // namespace roost
