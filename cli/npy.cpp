// Arrays in .npy files, read whole or a range of rows at a time.
#include "cli/npy.hpp"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "cli/output.hpp"
#include "core/convert.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

template <class T>
void swap_bytes(std::byte* data, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; i += sizeof(T)) std::reverse(data + i, data + i + sizeof(T));
}

// Copies column-major `from` to row-major `to`, a strip of rows at a time so that both sides use
// whole cache lines.
template <std::size_t item_bytes>
void reorder(const Tensor& from, Tensor& to) {
  constexpr std::size_t strip_rows = 16;
  const Shape& shape = from.shape();
  const auto rows = static_cast<std::size_t>(shape[0]);
  const std::size_t width = from.size() / rows;

  std::vector<std::size_t> places{0};  // Where in a row each of the file's columns belongs.
  std::size_t stride = width;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    stride /= shape[axis];
    const std::size_t known = places.size();
    for (std::size_t i = known; i < known * shape[axis]; ++i) {
      places.push_back(places[i - known] + stride);
    }
  }
  for (std::size_t first = 0; first < rows; first += strip_rows) {
    for (std::size_t column = 0; column < width; ++column) {
      for (std::size_t row = first; row < std::min(first + strip_rows, rows); ++row) {
        std::memcpy(to.data() + (row * width + places[column]) * item_bytes,
                    from.data() + (column * rows + row) * item_bytes, item_bytes);
      }
    }
  }
}

}  // namespace

std::string NpyFile::name() const {
  return quote(file_.path());
}

void NpyFile::read_items(std::size_t first, std::size_t count, std::byte* out) const {
  const std::size_t bytes = count * item_bytes();
  file_.read(header_.data_offset + first * item_bytes(), out, bytes);
  if (!header_.big_endian) return;
  if (header_.unit_bytes == 2) swap_bytes<std::uint16_t>(out, bytes);
  if (header_.unit_bytes == 4) swap_bytes<std::uint32_t>(out, bytes);
  if (header_.unit_bytes == 8) swap_bytes<std::uint64_t>(out, bytes);
}

Tensor NpyFile::read_block(std::int64_t first_row, const Shape& block) const {
  if (dtype() == DType::string) invalid("{} holds text where numbers are needed", name());
  Tensor tensor(dtype(), block);
  if (tensor.size() == 0) return tensor;
  const std::size_t rows = block.empty() ? 1 : block[0];
  const std::size_t width = tensor.size() / rows;
  if (!header_.fortran_order || width == 1) {
    read_items(first_row * width, tensor.size(), tensor.data());
    return tensor;
  }

  Tensor columns(dtype(), block);
  if (block == shape()) {
    read_items(0, columns.size(), columns.data());
  } else {
    for (std::size_t column = 0; column < width; ++column) {
      read_items(column * shape()[0] + first_row, rows,
                 columns.data() + column * rows * item_bytes());
    }
  }
  visit_dtype(dtype(), [&]<class T>(T) { reorder<sizeof(T)>(columns, tensor); });
  return tensor;
}

Tensor NpyFile::read() const {
  return read_block(0, shape());
}

Tensor NpyFile::read_rows(std::int64_t first, std::int64_t count) const {
  Shape block = shape();
  block.at(0) = count;
  return read_block(first, block);
}

Strings NpyFile::read_strings(std::int64_t first, std::int64_t count) const {
  const std::size_t length = item_bytes() / header_.unit_bytes;
  Tensor units(header_.unit_bytes == 1 ? DType::uint8 : DType::uint32,
               {count, static_cast<std::int64_t>(length)});
  read_items(first, count, units.data());

  Strings strings(count);
  for (std::size_t row = 0; row < strings.size(); ++row) {
    std::string& text = strings[row];
    if (units.dtype() == DType::uint8) {
      text.assign(reinterpret_cast<const char*>(units.data()) + row * length, length);
    } else {
      const auto codes = units.values<std::uint32_t>().subspan(row * length, length);
      try {
        utf8::utf32to8(codes.begin(), codes.end(), std::back_inserter(text));
      } catch (const utf8::exception&) {
        invalid("row {} of {} is not Unicode", first + row, name());
      }
    }
    text.erase(text.find_last_not_of('\0') + 1);
    if (!is_utf8(text)) invalid("row {} of {} is not UTF-8", first + row, name());
  }
  return strings;
}

Tensor for_numpy(const Tensor& tensor) {
  if (tensor.dtype() != DType::bfloat16) return tensor;
  print_note("NumPy has no bfloat16, so the same values are written as float32");
  return tensor.as(DType::float32);
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const std::string header = format_npy_header(tensor.dtype(), tensor.shape());
  replace_file(path, {std::as_bytes(std::span(header)), {tensor.data(), tensor.bytes()}});
}

}  // namespace roost::cli
