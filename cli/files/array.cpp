// An array in a file, read whole or a range of rows at a time.
#include "cli/files/array.hpp"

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

// Smaller arrays are read, since a process may have only so many mappings.
constexpr std::size_t mapped_bytes = std::size_t{1} << 20;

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

Layout plain_layout(DType dtype, Shape shape, std::size_t offset) {
  return {.dtype = dtype,
          .shape = std::move(shape),
          .item_bytes = size_of(dtype),
          .unit_bytes = size_of(dtype),
          .offset = offset};
}

Array::Array(std::string name, std::shared_ptr<const TextList> text,
             std::shared_ptr<const TextList> lines)
    : name_(std::move(name)),
      layout_{.dtype = DType::string, .shape = {text->size()}, .item_bytes = text->typical_bytes()},
      text_(std::move(text)),
      lines_(std::move(lines)) {}

std::string Array::describe_row(std::int64_t row) const {
  return lines_ ? fmt::format("line {} of {}", lines_->read(row, 1)[0], name_)
                : fmt::format("row {} of {}", row, name_);
}

void Array::read_items(std::size_t first, std::size_t count, std::byte* out) const {
  const std::size_t bytes = count * item_bytes();
  file_->read(layout_.offset + first * item_bytes(), out, bytes);
  if (!layout_.big_endian) return;
  if (layout_.unit_bytes == 2) swap_bytes<std::uint16_t>(out, bytes);
  if (layout_.unit_bytes == 4) swap_bytes<std::uint32_t>(out, bytes);
  if (layout_.unit_bytes == 8) swap_bytes<std::uint64_t>(out, bytes);
}

Tensor Array::read_block(std::int64_t first_row, const Shape& block) const {
  if (dtype() == DType::string) invalid("{} holds text where numbers are needed", name());
  Tensor tensor(dtype(), block);
  if (tensor.size() == 0) return tensor;
  if (layout_.has_row_widths) return read_prefixed(first_row, std::move(tensor));
  const std::size_t rows = block.empty() ? 1 : block[0];
  const std::size_t width = tensor.size() / rows;
  if (!layout_.fortran_order || width == 1) {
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

Tensor Array::read_prefixed(std::int64_t first_row, Tensor rows) const {
  const std::int64_t width = shape()[1];
  const std::size_t row_bytes = width * item_bytes();
  const std::size_t stride = sizeof(std::int32_t) + row_bytes;
  // A strip stays in the cache between the read and the copy.
  const std::int64_t strip_rows = static_cast<std::int64_t>((std::size_t{1} << 18) / stride) + 1;
  std::vector<std::byte> strip(strip_rows * stride);
  for (std::int64_t row = 0; row < rows.shape()[0]; ++row) {
    if (row % strip_rows == 0) {
      file_->read((first_row + row) * stride, strip.data(),
                  std::min(strip_rows, rows.shape()[0] - row) * stride);
    }
    const std::byte* from = strip.data() + row % strip_rows * stride;
    std::int32_t stated = 0;
    std::memcpy(&stated, from, sizeof(stated));
    if (stated != width) {
      invalid("{} has width {}, and the first has {}", describe_row(first_row + row), stated,
              width);
    }
    std::memcpy(rows.data() + row * row_bytes, from + sizeof(stated), row_bytes);
  }
  return rows;
}

Tensor Array::read_rows(std::int64_t first, std::int64_t count, DType as) const {
  Shape block = shape();
  if (!block.empty()) block[0] = count;
  const Tensor rows = read_block(first, block);
  return convert(rows, as, [&](std::size_t index) {
    return describe_row(first + static_cast<std::int64_t>(index / (rows.size() / count)));
  });
}

Tensor Array::read(std::optional<DType> dtype_wanted) const {
  const DType as = dtype_wanted.value_or(dtype());
  const std::int64_t rows = shape().empty() ? 1 : shape()[0];
  if (dtype() == DType::string) invalid("{} holds text where numbers are needed", name_);
  const std::size_t bytes = byte_size(as, shape());
  if (bytes < mapped_bytes) return read_rows(0, rows, as);

  if (as == dtype() && !layout_.fortran_order && !layout_.big_endian && !layout_.has_row_widths &&
      layout_.offset % item_bytes() == 0) {
    return {as, shape(), file_->map(layout_.offset, bytes)};
  }
  ScratchFile scratch;
  Progress progress("converted");
  // In Fortran order a batch takes one read for each column, which must be worth making.
  const std::int64_t step =
      std::max<std::int64_t>(batch_bytes / (bytes / rows), layout_.fortran_order ? 256 : 1);
  for (std::int64_t row = 0; row < rows; row += step) {
    const Tensor batch = read_rows(row, std::min(step, rows - row), as);
    scratch.append(batch.data(), batch.bytes());
    progress.show_bytes(scratch.size(), bytes);
  }
  return {as, shape(), scratch.map(0, bytes)};
}

Strings Array::read_strings(std::int64_t first, std::int64_t count) const {
  if (text_) return text_->read(first, count);
  const std::size_t length = item_bytes() / layout_.unit_bytes;
  Tensor units(layout_.unit_bytes == 1 ? DType::uint8 : DType::uint32,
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

}  // namespace roost::cli
