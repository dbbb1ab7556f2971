// One device's tensors and tuples, and their moves between the device and the host.
#include "store/tensor_store.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/expendable.hpp"
#include "core/text.hpp"
#include "store/row_shards.hpp"
#include "store/row_span.hpp"

namespace roost {
namespace {

/// Calls `copy(offset, bytes)` until all of `tensor` has been copied.
template <class Copy>
void drain(const Tensor& tensor, bool is_expendable, Copy copy) {
  const std::size_t step = is_expendable ? discard_step_bytes : tensor.bytes();
  for (std::size_t done = 0; done < tensor.bytes(); done += step) {
    const std::size_t bytes = std::min(step, tensor.bytes() - done);
    copy(done, bytes);
    if (is_expendable) discard_front(tensor, done + bytes);
  }
}

Tensor own_copy(const Upload& upload) {
  const auto* tensor = std::get_if<Tensor>(&upload.values);
  if (tensor == nullptr) return on_host(upload.values);
  Tensor copy(tensor->dtype(), tensor->shape());
  drain(*tensor, upload.is_expendable, [&](std::size_t offset, std::size_t bytes) {
    std::copy_n(tensor->data() + offset, bytes, copy.data() + offset);
  });
  return copy;
}

Tensor room_for(std::size_t bytes) {
  return {DType::uint8, {static_cast<std::int64_t>(bytes)}};
}

std::span<const FieldSpec> specs_of(const Record& record, std::uint32_t shard) {
  const std::span all(record.fields);
  return is_split(record) ? all.subspan(shard, 1) : all;
}

std::size_t bytes_of(std::span<const FieldSpec> specs) {
  return std::transform_reduce(specs.begin(), specs.end(), std::size_t{0}, std::plus(),
                               std::mem_fn(&FieldSpec::bytes));
}

}  // namespace

void check_gpu_number(const GetOptions& options) {
  if (options.gpu && (*options.gpu < 0 || *options.gpu > std::numeric_limits<int>::max())) {
    invalid("there is no GPU number {}", *options.gpu);
  }
}

void TensorStore::add(const Record& record, std::uint32_t shard,
                      const std::function<Upload(std::size_t)>& field_at) {
  const std::span<const FieldSpec> specs = specs_of(record, shard);
  if (record.place == Place::device) device_.pool().check_storable(bytes_of(specs));
  Object object = reserve(record.place, specs);
  std::vector<std::size_t> order(specs.size());
  std::iota(order.begin(), order.end(), 0);
  // The small ones then fill what the large ones leave of the pool's slabs.
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return object.fields[i].bytes; });
  for (const std::size_t i : order) {
    Resident& field = object.fields[i];
    const Upload upload = field_at(shard + i);
    if (record.place != Place::host && try_move_in(field, record.place, upload)) continue;
    field.host = own_copy(upload);
  }
  objects_.emplace(ObjectKey(record.version, shard), std::move(object));
}

void TensorStore::adopt(const Record& record, Buffer buffer) {
  if (record.place == Place::device) device_.pool().check_storable(buffer);
  Object object = reserve(record.place, record.fields);
  Resident& field = object.fields[0];
  if (record.place == Place::host) {
    field.host = Tensor(record.fields[0].dtype, record.fields[0].shape);
    device_.download(field.host->data(), buffer.data(), field.bytes);
    device_.wait();
  } else {
    field.buffer = std::move(buffer);
    if (record.place == Place::cached) residency_.list(field);
  }
  objects_.emplace(ObjectKey(record.version, 0), std::move(object));
}

Held TensorStore::hold(const Record& record, std::size_t index) {
  Stored& field = field_of(record, index);
  if (!field.buffer) {
    move_in(field, record.place, {host_copy(field)});
    promotions_ += record.place == Place::cached && field.host ? 1 : 0;
  }
  return residency_.hold(field, [&field, is_copy = record.place == Place::host](bool is_last) {
    if (is_last && is_copy) field.buffer.reset();
  });
}

Tuple TensorStore::dump(const Record& record, std::uint32_t shard) {
  Tuple tuple;
  for (const Stored& field : objects_.at({record.version, shard}).fields) {
    const auto& [name, dtype, shape] = record.fields[shard + tuple.size()];
    Tensor tensor(dtype, shape);
    copy_out(field, 0, tensor.data(), field.bytes);
    device_.wait();
    tuple.push_back({name, std::move(tensor)});
  }
  return tuple;
}

Value TensorStore::get(const Record& record, std::uint32_t shard, const GetOptions& options) {
  check_gpu_number(options);
  if (record.kind == ObjectKind::sparse) {
    if (options.field || options.rows || options.gpu) {
      invalid("a sparse tensor is read whole, and to the host");
    }
    return Sparse{std::get<Tensor>(read(record, 0, {})), std::get<Tensor>(read(record, 1, {})),
                  record.dense_shape};
  }
  if (record.kind != ObjectKind::tensor && !options.field) {
    if (options.rows) invalid("rows of a tuple need a field");
    Tuple tuple;
    for (std::size_t i = 0; i < record.fields.size(); ++i) {
      tuple.push_back({record.fields[i].name, read(record, i, options)});
    }
    return tuple;
  }
  if (record.kind == ObjectKind::tensor && options.field) invalid("a tensor has no fields");
  const auto index = options.field ? record.find_field(*options.field) : shard;
  if (!index) fail(ErrorKind::not_found, "there is no field {}", quote(*options.field));
  return std::visit([](auto tensor) { return Value(std::move(tensor)); },
                    read(record, *index, options));
}

bool TensorStore::attach(const Record& record, std::size_t index, Resident& packed, Unpack unpack) {
  Stored& field = field_of(record, index);
  if (record.place != Place::cached || field.packed != nullptr) return false;
  field.packed = &packed;
  field.unpack = std::move(unpack);
  // In the original's place it leaves no hole among the other weights.
  if (field.buffer && !field.is_held() && field.buffer->bytes() == packed.buffer->bytes()) {
    device_.copy(field.buffer->data(), packed.buffer->data(), packed.bytes);
    std::swap(*field.buffer, *packed.buffer);
  }
  return true;
}

void TensorStore::shed(const Record& record, std::size_t index) {
  Stored& field = field_of(record, index);
  if (field.packed == nullptr || !field.buffer || field.is_held()) return;
  residency_.unlist(field);
  field.buffer.reset();
}

void TensorStore::detach(std::uint64_t version, std::size_t index) {
  const auto object = objects_.find({version, 0});
  if (object == objects_.end()) return;
  Stored& field = object->second.fields[index];
  if (!field.buffer) {
    field.host = host_copy(field);
    ++evictions_;
  }
  field.packed = nullptr;
  field.unpack = nullptr;
}

Tensor TensorStore::host_copy(const Stored& field) {
  if (field.host) return *field.host;
  Tensor packed = room_for(field.packed->bytes);
  Tensor original = room_for(field.bytes);
  device_.download(packed.data(), field.packed->buffer->data(), packed.bytes());
  device_.wait();
  field.unpack(packed.data(), original.data());
  return original;
}

void TensorStore::locate(const Record& record, std::uint32_t shard, ObjectInfo& info) const {
  const std::vector<Stored>& fields = objects_.at({record.version, shard}).fields;
  std::size_t on_device = 0;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    on_device += fields[i].buffer || fields[i].packed != nullptr ? 1 : 0;
    const auto& [name, dtype, shape] = record.fields[i];
    if (record.kind != ObjectKind::tuple) continue;
    info.fields.push_back({name, dtype, shape, fields[i].buffer ? device_.traits().name : "host"});
  }
  info.location = on_device == 0 ? "host" : on_device == fields.size() ? "device" : "mixed";
}

TensorStore::Stored& TensorStore::field_of(const Record& record, std::size_t index) {
  const std::size_t shard = is_split(record) ? index : 0;
  return objects_.at({record.version, shard}).fields[index - shard];
}

TensorStore::Object TensorStore::reserve(Place place, std::span<const FieldSpec> specs) {
  Object object{host_.reserve(place == Place::device ? 0 : bytes_of(specs)),
                std::vector<Stored>(specs.size())};
  for (std::size_t i = 0; i < specs.size(); ++i) object.fields[i].bytes = specs[i].bytes();
  return object;
}

bool TensorStore::try_move_in(Resident& field, Place place, const Upload& upload) {
  try {
    move_in(field, place, upload);
    return true;
  } catch (const Error& error) {
    if (place == Place::cached && error.kind() == ErrorKind::exhausted) return false;
    throw;
  }
}

void TensorStore::move_in(Resident& field, Place place, const Upload& upload) {
  Buffer buffer = device_.pool().allocate(field.bytes);
  if (const auto* tensor = std::get_if<Tensor>(&upload.values)) {
    drain(*tensor, upload.is_expendable, [&](std::size_t offset, std::size_t bytes) {
      device_.upload(buffer.data() + offset, tensor->data() + offset, bytes);
    });
  } else {
    device_.copy_from_gpu(buffer.data(), std::get<GpuTensor>(upload.values));
  }
  field.buffer = std::move(buffer);
  if (place == Place::cached) residency_.list(field);
}

AnyTensor TensorStore::read(const Record& record, std::size_t index, const GetOptions& options) {
  Stored& field = field_of(record, index);
  const DType dtype = record.fields[index].dtype;
  Shape shape = record.fields[index].shape;
  RowSpan rows{0, 0, 1};
  std::size_t offset = 0;
  if (options.rows) {
    rows = resolve(*options.rows, shape);
    if (rows.count > 0) offset = field.bytes / shape[0] * rows.first;
    shape[0] = rows.count;
  }

  residency_.touch(field);
  if (!field.buffer && record.place == Place::cached && !options.rows) {
    // A few rows are not worth moving all of them for.
    promotions_ += try_move_in(field, record.place, {host_copy(field)}) ? 1 : 0;
  }

  const int gpu = static_cast<int>(options.gpu.value_or(0));
  if (options.gpu && field.buffer && rows.step == 1) {
    return device_.copy_to_gpu(field.buffer->data() + offset, dtype, shape, gpu);
  }
  Tensor tensor;
  if (rows.step == 1) {
    tensor = device_.reply_tensor(dtype, std::move(shape));
    copy_out(field, offset, tensor.data(), tensor.bytes());
    device_.wait();
  } else {
    tensor = read_strided(field, dtype, shape, rows.first, rows.step);
  }
  return options.gpu ? AnyTensor(to_gpu(tensor, gpu)) : AnyTensor(std::move(tensor));
}

Tensor TensorStore::read_strided(const Stored& field, DType dtype, const Shape& shape,
                                 std::int64_t first, std::int64_t step) {
  Tensor tensor(dtype, shape);
  const std::int64_t count = shape[0];
  const auto row_bytes = static_cast<std::int64_t>(tensor.bytes()) / count;
  if (row_bytes == 0) return tensor;
  // Rows that lie close together come in one copy, with those between them.
  constexpr std::int64_t window_bytes = std::int64_t{1} << 20;
  const std::int64_t per_window =
      std::max<std::int64_t>(1, window_bytes / row_bytes / std::abs(step));
  Tensor window(DType::uint8, {std::max(window_bytes, row_bytes)});
  for (std::int64_t done = 0; done < count; done += per_window) {
    const std::int64_t rows = std::min(per_window, count - done);
    const std::int64_t low = first + step * (step > 0 ? done : done + rows - 1);
    copy_out(field, low * row_bytes, window.data(), ((rows - 1) * std::abs(step) + 1) * row_bytes);
    device_.wait();
    for (std::int64_t i = done; i < done + rows; ++i) {
      std::copy_n(window.data() + (first + step * i - low) * row_bytes, row_bytes,
                  tensor.data() + i * row_bytes);
    }
  }
  return tensor;
}

void TensorStore::copy_out(const Stored& field, std::size_t offset, std::byte* to,
                           std::size_t bytes) {
  if (field.host || !field.buffer) {
    std::copy_n(host_copy(field).data() + offset, bytes, to);
  } else {
    device_.download(to, field.buffer->data() + offset, bytes);
  }
}

}  // namespace roost
