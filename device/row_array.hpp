// One array of a table's rows as a dense tensor, in a form that the host and a GPU both compile.
#pragma once

#include <cstring>

#include "device/table_view.hpp"
#include "roost/dtype.hpp"

namespace roost {

struct RowArray {
  static constexpr std::uint32_t vectors = ~0U;

  /// `vectors`, or a column of cells that hold values of `dtype`.
  std::uint32_t column;
  DType dtype;
  std::uint32_t row_bytes;
};

/// The bits of a number that a float16 holds exactly.
ROOST_PORTABLE std::uint32_t half_bits(std::uint32_t float_bits) {
  const std::uint32_t sign = float_bits >> 16 & 0x8000;
  const std::uint32_t exponent = float_bits >> 23 & 0xff;
  const std::uint32_t fraction = float_bits & 0x7fffff;
  if (exponent == 0) return sign;
  if (exponent <= 112) return sign | (fraction | 0x800000) >> (126 - exponent);
  return sign | (exponent == 0xff ? 31 : exponent - 112) << 10 | fraction >> 13;
}

/// The value of a cell, in the low bytes.
ROOST_PORTABLE std::uint64_t cell_bits(Cell cell, DType dtype) {
  if (dtype >= DType::int8 && dtype <= DType::int64) return cell ^ sign_bit;
  if (dtype < DType::float16) return cell;
  const std::uint64_t wide_bits = cell < sign_bit ? ~cell : cell ^ sign_bit;
  if (dtype == DType::float64) return wide_bits;
  double wide = 0;
  std::memcpy(&wide, &wide_bits, sizeof wide);
  const auto narrow = static_cast<float>(wide);
  std::uint32_t bits = 0;
  std::memcpy(&bits, &narrow, sizeof bits);
  if (dtype == DType::float32) return bits;
  return dtype == DType::bfloat16 ? bits >> 16 : half_bits(bits);
}

/// Writes one row's part of the array that begins at `to`.
ROOST_PORTABLE void copy_row(const TableView& table, Slot slot, RowArray array, std::byte* to) {
  to += std::size_t{slot} * array.row_bytes;
  if (array.column == RowArray::vectors) {
    std::memcpy(to, table.vector(slot), array.row_bytes);
    return;
  }
  const std::uint64_t bits = cell_bits(table.cell(slot, array.column), array.dtype);
  std::memcpy(to, &bits, array.row_bytes);
}

}  // namespace roost
