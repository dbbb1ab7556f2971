// Reads the elements of a model's tensors.
#include "graph/onnx/tensors.hpp"

#include <bit>
#include <charconv>
#include <cstring>

#include "core/convert.hpp"
#include "core/text.hpp"

namespace roost::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "as ONNX's raw data is");

void check_bytes(std::uint64_t given, DType dtype, const Shape& shape) {
  if (given != byte_size(dtype, shape)) {
    invalid("it has {} bytes, but {} {} takes {}", given, to_string(dtype), to_string(shape),
            byte_size(dtype, shape));
  }
}

std::uint64_t parse_count(const TensorProto::Entry& entry) {
  const std::string& text = entry.value();
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size()) {
    invalid("its {} is {}", entry.key(), quote(text));
  }
  return count;
}

Tensor from_file(const TensorProto& proto, DType dtype, const Shape& shape, Folder* folder) {
  if (folder == nullptr) invalid("it is kept in another file, so load the model by its path");
  std::string location;
  std::uint64_t offset = 0;
  for (const TensorProto::Entry& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length") check_bytes(parse_count(entry), dtype, shape);
  }
  return folder->read(location, offset, dtype, shape);
}

Tensor from_raw(std::string& raw, DType dtype, const Shape& shape) {
  check_bytes(raw.size(), dtype, shape);
  const auto owner = std::make_shared<std::string>(std::move(raw));
  owner->reserve(sizeof(std::string));  // On the heap it is aligned for any type.
  return {dtype, shape, std::shared_ptr<void>(owner, owner->data())};
}

/// A narrow type's bits are the low ones of each number.
template <class Number>
Tensor from_list(const google::protobuf::RepeatedField<Number>& list, DType dtype,
                 const Shape& shape) {
  const std::size_t width = size_of(dtype);
  check_bytes(list.size() * width, dtype, shape);
  Tensor tensor(dtype, shape);
  for (int i = 0; i < list.size(); ++i) std::memcpy(tensor.data() + i * width, &list[i], width);
  return tensor;
}

}  // namespace

Tensor take_tensor(TensorProto& proto, DType dtype, Folder* folder) {
  constexpr int external = 1;
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == external) return from_file(proto, dtype, shape, folder);
  if (!proto.raw_data().empty()) return from_raw(*proto.mutable_raw_data(), dtype, shape);
  switch (dtype) {
    case DType::float32: return from_list(proto.float_data(), dtype, shape);
    case DType::float64: return from_list(proto.double_data(), dtype, shape);
    case DType::int64: return from_list(proto.int64_data(), dtype, shape);
    case DType::uint32:
    case DType::uint64: return from_list(proto.uint64_data(), dtype, shape);
    default: return from_list(proto.int32_data(), dtype, shape);
  }
}

}  // namespace roost::onnx
