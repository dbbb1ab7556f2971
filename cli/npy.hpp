// Arrays in .npy files, read whole or a range of rows at a time.
#pragma once

#include <cstdint>
#include <string>

#include "cli/file.hpp"
#include "cli/npy_header.hpp"
#include "roost/reply.hpp"

namespace roost::cli {

/// Whatever the file's layout and byte order, what is read is row-major and native.
class NpyFile {
 public:
  explicit NpyFile(std::string path) : file_(std::move(path)), header_(read_npy_header(file_)) {}

  /// The path in quotes, for messages.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] DType dtype() const { return header_.dtype; }
  [[nodiscard]] const Shape& shape() const { return header_.shape; }
  [[nodiscard]] std::size_t item_bytes() const { return header_.item_bytes; }

  [[nodiscard]] Tensor read() const;
  [[nodiscard]] Tensor read_rows(std::int64_t first, std::int64_t count) const;
  [[nodiscard]] Strings read_strings(std::int64_t first, std::int64_t count) const;

 private:
  void read_items(std::size_t first, std::size_t count, std::byte* out) const;
  [[nodiscard]] Tensor read_block(std::int64_t first_row, const Shape& shape) const;

  InputFile file_;
  NpyHeader header_;
};

/// With a note on stderr, float32 for bfloat16, which NumPy lacks; else the tensor itself.
Tensor for_numpy(const Tensor& tensor);

void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace roost::cli
