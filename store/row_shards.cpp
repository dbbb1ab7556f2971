// Cuts a dense tensor by rows, and joins the parts again.
#include "store/row_shards.hpp"

#include <numeric>

#include "store/row_span.hpp"

namespace roost {
namespace {

/// Where the rows begin, in `data`'s keeping. `shape` becomes theirs.
std::shared_ptr<void> narrow(const std::shared_ptr<void>& data, DType dtype, Shape& shape,
                             std::int64_t first, std::int64_t count) {
  if (shape.empty() || first < 0 || count < 0 || count > shape[0] - first) {
    invalid("shape {} has no {} rows from row {}", to_string(shape), count, first);
  }
  shape[0] = first;
  const std::size_t offset = byte_size(dtype, shape);
  shape[0] = count;
  return {data, static_cast<std::byte*>(data.get()) + offset};
}

}  // namespace

std::vector<std::int64_t> split_rows(const Put& put) {
  const std::int64_t shards = put.options.shards;
  if (shards < 1 || shards > Limits::tensor_shards) {
    invalid("shards is {}; use 1 to {}", shards, Limits::tensor_shards);
  }
  const Shape* shape = nullptr;
  if (const auto* tensor = std::get_if<Tensor>(&put.value)) shape = &tensor->shape();
  if (const auto* tensor = std::get_if<GpuTensor>(&put.value)) shape = &tensor->shape;
  const std::int64_t rows = shape == nullptr || shape->empty() ? 0 : shape->front();
  if (shards == 1) return {rows};
  if (shape == nullptr) invalid("only a dense tensor can be split into shards");
  if (put.options.device) invalid("shards lie on several devices, so a device cannot be named");
  if (rows < shards) invalid("shape {} has too few rows for {} shards", to_string(*shape), shards);
  return split_rows(rows, shards);
}

std::vector<std::int64_t> split_rows(std::int64_t rows, std::int64_t shards) {
  std::vector<std::int64_t> counts(shards, rows / shards);
  for (std::int64_t i = 0; i < rows % shards; ++i) ++counts[i];
  return counts;
}

Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  std::shared_ptr<void> data = narrow(tensor.owner(), tensor.dtype(), shape, first, count);
  return {tensor.dtype(), std::move(shape), std::move(data)};
}

GpuTensor rows_of(const GpuTensor& tensor, std::int64_t first, std::int64_t count) {
  GpuTensor part = tensor;
  part.data = narrow(tensor.data, tensor.dtype, part.shape, first, count);
  return part;
}

std::vector<std::pair<std::size_t, Slice>> slice_shards(std::span<const std::int64_t> rows,
                                                        const std::optional<Slice>& slice) {
  const std::int64_t all = std::reduce(rows.begin(), rows.end());
  auto [next, left, step] = resolve(slice.value_or(Slice()), {all});
  if (left == 0) return {{0, Slice{0, 0}}};

  std::vector<std::pair<std::size_t, Slice>> reads;
  std::size_t shard = 0;
  while (left > 0) {
    // `next` counts from the first row of `shard`.
    while (next < 0) next += rows[--shard];
    while (next >= rows[shard]) next -= rows[shard++];
    const std::int64_t room = step > 0 ? rows[shard] - 1 - next : next;
    const std::int64_t count = std::min(left, 1 + room / std::abs(step));
    const std::int64_t last = next + (count - 1) * step;
    Slice part{next, last + (step > 0 ? 1 : -1), step};
    if (*part.stop < 0) part.stop.reset();  // It would count from the end.
    reads.emplace_back(shard, part);
    left -= count;
    if (left > 0) next = last + step;
  }
  return reads;
}

Tensor join_rows(std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  const DType dtype = parts[0].dtype();
  Shape shape = parts[0].shape();
  std::int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (!shape.empty() && !part.shape().empty()) shape[0] = part.shape()[0];
    if (shape.empty() || part.shape() != shape || part.dtype() != dtype) {
      fail(ErrorKind::internal, "the shards of a tensor differ in type or shape");
    }
    rows += shape[0];
  }
  shape[0] = rows;
  Tensor whole(dtype, std::move(shape));
  std::byte* to = whole.data();
  for (const Tensor& part : parts) to = std::copy_n(part.data(), part.bytes(), to);
  return whole;
}

std::vector<FieldSpec> split_fields(const FieldSpec& whole, std::span<const std::int64_t> rows) {
  std::vector<FieldSpec> fields(rows.size(), whole);
  for (std::size_t shard = 0; shard < rows.size(); ++shard) fields[shard].shape.at(0) = rows[shard];
  return fields;
}

void check_shards(std::span<const FieldSpec> fields) {
  if (fields.size() == 1) return;
  std::int64_t rows = 0;
  const auto fits = [&](const FieldSpec& field) {
    const Shape& shape = field.shape;
    const Shape& first = fields[0].shape;
    return !shape.empty() && shape[0] > 0 && !__builtin_add_overflow(rows, shape[0], &rows) &&
           field.dtype == fields[0].dtype &&
           std::equal(shape.begin() + 1, shape.end(), first.begin() + 1, first.end());
  };
  if (fields.empty() || std::ssize(fields) > Limits::tensor_shards ||
      !std::ranges::all_of(fields, fits)) {
    invalid("its fields are not the rows of one tensor");
  }
}

std::vector<std::int64_t> shard_rows(const Record& record) {
  std::vector<std::int64_t> rows;
  for (const FieldSpec& field : record.fields) rows.push_back(field.shape[0]);
  return rows;
}

Shape whole_shape(const Record& record) {
  Shape shape = record.fields[0].shape;
  for (const FieldSpec& field : std::span(record.fields).subspan(1)) shape[0] += field.shape[0];
  return shape;
}

std::vector<AnyTensor> data_for(const Record& record, const Value& value) {
  std::vector<AnyTensor> given = tensors_of(value);
  if (!is_split(record) || given.size() > 1) return given;
  std::vector<AnyTensor> shards;
  std::int64_t first = 0;
  for (const std::int64_t rows : shard_rows(record)) {
    std::visit([&](const auto& whole) { shards.emplace_back(rows_of(whole, first, rows)); },
               given[0]);
    first += rows;
  }
  return shards;
}

}  // namespace roost
