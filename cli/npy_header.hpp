// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstddef>
#include <string>

#include "cli/file.hpp"
#include "roost/tensor.hpp"

namespace roost::cli {

struct NpyHeader {
  DType dtype = DType::float32;
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  std::size_t item_bytes = 0;
  std::size_t unit_bytes = 0;  ///< What byte order applies to: a number, or one character.
  std::size_t data_offset = 0;
};

/// Throws `invalid`, naming the cause, unless the file holds exactly the array that it describes.
NpyHeader read_npy_header(const InputFile& file);

std::string format_npy_header(DType dtype, const Shape& shape);

}  // namespace roost::cli
