// A dense tensor that is split by rows: how it is cut, what a read takes of each shard, and how the
// parts are joined again.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "store/record.hpp"

namespace roost {

/// The rows of each shard, which differ by at most one. Throws `invalid` unless `shards` is 1, or
/// the value is a dense tensor with a row for each. A value without rows counts as having 0.
std::vector<std::int64_t> split_rows(const Put& put);
/// The same for a tensor of `rows` that has passed those checks.
std::vector<std::int64_t> split_rows(std::int64_t rows, std::int64_t shards);

/// Rows that the tensor has. They share its elements, and keep them alive if it does.
Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count);
GpuTensor rows_of(const GpuTensor& tensor, std::int64_t first, std::int64_t count);

/// The shards that a read of `slice`, or of everything, takes rows from, and which rows, in the
/// order of the result. A read of no rows takes them from the first shard. Throws `invalid`.
std::vector<std::pair<std::size_t, Slice>> slice_shards(std::span<const std::int64_t> rows,
                                                        const std::optional<Slice>& slice);

/// At least one part, all of one type and one shape of row. A single part is not copied.
Tensor join_rows(std::span<const Tensor> parts);

// On one node, the record of a split tensor has a field and a device for each shard.

inline bool is_split(const Record& record) {
  return record.kind == ObjectKind::tensor && record.fields.size() > 1;
}

/// Of an object of any kind.
inline std::int64_t count_shards(const Record& record) {
  return is_split(record) ? std::ssize(record.fields) : record.table.shards;
}

/// The fields of a tensor whose shards have those `rows`.
std::vector<FieldSpec> split_fields(const FieldSpec& whole, std::span<const std::int64_t> rows);
/// Throws `invalid` unless the fields are the shards of some tensor, or its one field.
void check_shards(std::span<const FieldSpec> fields);
std::vector<std::int64_t> shard_rows(const Record& record);
Shape whole_shape(const Record& record);
/// The data of each field of the record that stores `value`.
std::vector<AnyTensor> data_for(const Record& record, const Value& value);

}  // namespace roost
