// Any plain value as bytes, and back.
#include "core/pack.hpp"

#include <algorithm>

namespace roost {
namespace {

constexpr std::size_t least_apart_bytes = std::size_t{64} << 10;

}  // namespace

void Packer::raw(const void* data, std::size_t size) {
  if (size > 0) bytes.append(static_cast<const char*>(data), size);
}

void Packer::put_own(const std::string& text) {
  put(std::uint64_t{text.size()});
  bytes += text;
}

void Packer::put_own(const Tensor& tensor) {
  put(tensor.dtype());
  put(tensor.shape());
  if (apart != nullptr && tensor.bytes() >= least_apart_bytes) return apart->push_back(tensor);
  raw(tensor.data(), tensor.bytes());
}

void Packer::put_own(const GpuTensor& /*tensor*/) {
  fail(ErrorKind::internal, "a tensor on a GPU cannot be packed");
}

void Packer::put_own(const Error& error) {
  put(error.kind());
  put(std::string(error.what()));
}

void Packer::put_own(const Request& request) {
  put_chosen(request);
}

void Packer::put_own(const Reply& reply) {
  put_chosen(reply);
}

std::string_view Unpacker::raw(std::size_t size) {
  if (size > rest.size()) invalid("its description is cut short");
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

void Unpacker::get(std::string& text) {
  text = raw(next<std::uint64_t>());
}

void Unpacker::get(Tensor& tensor) {
  const auto dtype = next<DType>();
  auto shape = next<Shape>();
  const std::size_t size = byte_size(dtype, shape);
  if (apart && size >= least_apart_bytes) {
    if (apart->empty() || apart->front().bytes() != size) invalid("a tensor's bytes are missing");
    tensor = Tensor(dtype, std::move(shape), apart->front().owner());
    apart = apart->subspan(1);
    return;
  }
  const std::string_view data = raw(size);
  tensor = Tensor(dtype, std::move(shape));
  std::ranges::copy(std::as_bytes(std::span(data)), tensor.data());
}

void Unpacker::get(GpuTensor& /*tensor*/) {
  invalid("a tensor on a GPU cannot be packed");
}

void Unpacker::get(Request& request) {
  choose(request);
}

void Unpacker::get(Reply& reply) {
  choose(reply);
}

}  // namespace roost
