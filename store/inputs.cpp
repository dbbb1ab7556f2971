// Checks the ids, vectors and columns of a request, and brings them into a table's own types.
#include "store/inputs.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <limits>
#include <set>

#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost {
namespace {

Tensor take_rows(const Tensor& tensor, const std::vector<std::size_t>& rows) {
  if (tensor.shape().empty()) return tensor;
  Shape shape = tensor.shape();
  const std::size_t row_bytes = tensor.bytes() / shape[0];
  shape[0] = static_cast<std::int64_t>(rows.size());
  Tensor taken(tensor.dtype(), std::move(shape));
  std::byte* out = taken.data();
  for (const std::size_t row : rows)
    out = std::copy_n(tensor.data() + row * row_bytes, row_bytes, out);
  return taken;
}

Strings take_rows(const Strings& strings, const std::vector<std::size_t>& rows) {
  if (strings.size() == 1 && !rows.empty()) return strings;
  Strings taken;
  taken.reserve(rows.size());
  for (const std::size_t row : rows) taken.push_back(strings[row]);
  return taken;
}

template <class Keep>
void keep_rows(WriteRows& write, Keep keep) {
  const auto ids = write.ids.values<std::int64_t>();
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < ids.size(); ++row) {
    if (keep(ids[row], row)) rows.push_back(row);
  }
  if (rows.size() == ids.size()) return;
  write.ids = take_rows(write.ids, rows);
  if (write.vectors) write.vectors = take_rows(*write.vectors, rows);
  for (Column& column : write.columns) {
    std::visit([&](auto& values) { values = take_rows(values, rows); }, column.values);
  }
}

void keep_last_of_each_id(WriteRows& write) {
  const auto ids = write.ids.values<std::int64_t>();
  if (std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end()) return;
  absl::flat_hash_map<std::int64_t, std::size_t> last(ids.size());
  for (std::size_t row = 0; row < ids.size(); ++row) last[ids[row]] = row;
  if (last.size() == ids.size()) return;
  keep_rows(write, [&](std::int64_t id, std::size_t row) { return last[id] == row; });
}

void check_column_shape(const TableSpec& spec, const Column& column, std::size_t rows) {
  const DType dtype = spec.columns[column_index(spec, column.name)].dtype;
  const auto* strings = std::get_if<Strings>(&column.values);
  const auto* numbers = std::get_if<Tensor>(&column.values);
  if (numbers != nullptr && numbers->shape().size() > 1) {
    invalid("column {} has shape {}, but takes a list", quote(column.name),
            to_string(numbers->shape()));
  }
  const std::size_t count = numbers != nullptr ? numbers->size() : strings->size();
  const bool one_for_all = numbers != nullptr ? numbers->shape().empty() : count == 1;
  if (count != rows && !one_for_all) {
    invalid("column {} has length {}, but the ids have {}", quote(column.name), count, rows);
  }
  if (count > 0 && (strings != nullptr) != (dtype == DType::string)) {
    invalid("column {} holds {} values, but was given {}", quote(column.name), to_string(dtype),
            strings != nullptr ? "strings" : "numbers");
  }
}

void check_column_values(DType dtype, Column& column, std::span<const std::int64_t> ids) {
  const auto describe = [&](std::size_t row) {
    return fmt::format("column {} of id {}", quote(column.name), ids[row]);
  };
  if (auto* numbers = std::get_if<Tensor>(&column.values)) {
    *numbers = convert(*numbers, dtype, describe);
    return;
  }
  const Strings& strings = std::get<Strings>(column.values);
  for (std::size_t row = 0; row < strings.size(); ++row) {
    if (strings[row].size() > Limits::string_bytes) {
      invalid("{} has {} bytes; the limit is {}", describe(row), strings[row].size(),
              Limits::string_bytes);
    }
    if (!is_utf8(strings[row])) invalid("{} is not UTF-8", describe(row));
  }
}

Tensor as_matrix(const TableSpec& spec, const Tensor& vectors, std::string_view what) {
  const Shape& shape = vectors.shape();
  if (shape.size() == 2 && shape[1] == spec.dim) return vectors;
  if (shape.size() == 1 && (shape[0] == spec.dim || shape[0] == 0)) {
    return vectors.reshape({shape[0] / spec.dim, spec.dim});
  }
  invalid("{} have shape {}, but must be [n, {}]", what, to_string(shape), spec.dim);
}

Tensor checked_values(const TableSpec& spec, const Tensor& matrix, DType dtype,
                      const Describe& describe) {
  Tensor converted = convert(matrix, dtype, [&](std::size_t i) { return describe(i / spec.dim); });
  check_rows(converted, spec.metric != Metric::cosine, describe);
  return converted;
}

}  // namespace

Tensor checked_ids(const Tensor& ids) {
  if (ids.shape().size() > 1)
    invalid("ids have shape {}, but must be a list", to_string(ids.shape()));
  if (ids.dtype() == DType::boolean && ids.size() > 0)
    invalid("ids are bool, but must be integers");
  const Tensor list = ids.shape().empty() ? ids.reshape({1}) : ids;
  return convert(list, DType::int64, [](std::size_t i) { return fmt::format("ids[{}]", i); });
}

Tensor checked_queries(const TableSpec& spec, const Tensor& queries) {
  const Tensor matrix = as_matrix(spec, queries, "queries");
  if (matrix.shape()[0] > std::numeric_limits<std::int32_t>::max()) {
    invalid("{} queries are too many for one request", matrix.shape()[0]);
  }
  return checked_values(spec, matrix, DType::float32,
                        [](std::size_t row) { return fmt::format("query {}", row); });
}

bool is_blind(const TableSpec& spec, const Request& write) {
  if (const auto* upsert = std::get_if<Upsert>(&write)) {
    return upsert->columns.size() == spec.columns.size();
  }
  const auto* remove = std::get_if<DeleteRows>(&write);
  return remove != nullptr && !remove->rows.where;
}

WriteRows checked_rows(const TableSpec& spec, std::uint32_t shard, const Tensor& ids,
                       const Tensor* vectors, const std::vector<Column>& columns) {
  // A caller that has given up may change its arrays, and the index must hold the ids as checked.
  WriteRows write{checked_ids(ids).clone(), std::nullopt, columns};
  if (vectors != nullptr) {
    write.vectors = as_matrix(spec, *vectors, "vectors");
    if (write.vectors->shape()[0] != write.ids.shape()[0]) {
      invalid("the ids have length {}, but the vectors have {}", write.ids.size(),
              write.vectors->shape()[0]);
    }
  }
  std::set<std::string_view> names;
  for (const Column& column : columns) {
    check_column_shape(spec, column, write.ids.size());
    if (!names.insert(column.name).second) invalid("column {} is given twice", quote(column.name));
  }

  if (spec.shards > 1) {
    keep_rows(write, [&](std::int64_t id, auto) { return shard_of(id, spec.shards) == shard; });
  }
  const auto own_ids = write.ids.values<std::int64_t>();
  if (own_ids.empty()) return {write.ids};
  if (write.vectors) {
    constexpr auto reserved = std::numeric_limits<std::int64_t>::min();
    if (std::ranges::count(own_ids, reserved) > 0) invalid("the id {} is reserved", reserved);
    write.vectors = checked_values(spec, *write.vectors, spec.dtype, [&](std::size_t row) {
      return fmt::format("the vector of id {}", own_ids[row]);
    });
  }
  for (Column& column : write.columns) {
    check_column_values(spec.columns[column_index(spec, column.name)].dtype, column, own_ids);
  }
  keep_last_of_each_id(write);
  return write;
}

void check_reply_size(std::size_t count, std::size_t item_bytes) {
  if (item_bytes == 0 || count <= Limits::reply_bytes / item_bytes) return;
  fail(ErrorKind::exhausted, "the reply would take {} times {} bytes; the limit is {} in all",
       count, item_bytes, Limits::reply_bytes);
}

}  // namespace roost
