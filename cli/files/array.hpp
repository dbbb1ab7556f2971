// An array in a file, read whole or a range of rows at a time.
#pragma once

#include <cstdint>
#include <string>

#include "cli/file.hpp"
#include "cli/files/text_list.hpp"
#include "roost/reply.hpp"

namespace roost::cli {

/// About how much of a file is in memory at a time.
inline constexpr std::size_t batch_bytes = std::size_t{16} << 20;

struct Layout {
  DType dtype = DType::float32;
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  bool has_row_widths = false;  ///< Each row of a matrix follows its width, as an int32.
  std::size_t item_bytes = 0;
  std::size_t unit_bytes = 0;  ///< What byte order applies to: a number, or one character.
  std::size_t offset = 0;
};

Layout plain_layout(DType dtype, Shape shape, std::size_t offset = 0);

/// Whatever the file's layout and byte order, what is read is row-major and native.
class Array {
 public:
  /// `lines` has the line of a text file from which each row came.
  Array(std::string name, std::shared_ptr<const InputFile> file, Layout layout,
        std::shared_ptr<const TextList> lines = {})
      : name_(std::move(name)),
        file_(std::move(file)),
        layout_(std::move(layout)),
        lines_(std::move(lines)) {}
  Array(std::string name, std::shared_ptr<const TextList> text,
        std::shared_ptr<const TextList> lines);

  /// In quotes, for messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string describe_row(std::int64_t row) const;
  [[nodiscard]] DType dtype() const { return layout_.dtype; }
  [[nodiscard]] const Shape& shape() const { return layout_.shape; }
  [[nodiscard]] std::size_t item_bytes() const { return layout_.item_bytes; }

  /// A large one is a read-only mapping of a file, so that it need not fit in memory.
  [[nodiscard]] Tensor read(std::optional<DType> dtype_wanted = {}) const;
  [[nodiscard]] Tensor read_rows(std::int64_t first, std::int64_t count, DType as) const;
  [[nodiscard]] Strings read_strings(std::int64_t first, std::int64_t count) const;

 private:
  void read_items(std::size_t first, std::size_t count, std::byte* out) const;
  [[nodiscard]] Tensor read_prefixed(std::int64_t first_row, Tensor rows) const;
  [[nodiscard]] Tensor read_block(std::int64_t first_row, const Shape& shape) const;

  std::string name_;
  std::shared_ptr<const InputFile> file_;
  Layout layout_;
  std::shared_ptr<const TextList> text_;
  std::shared_ptr<const TextList> lines_;
};

}  // namespace roost::cli
