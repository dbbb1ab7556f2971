// How the rows of a table shard lie in a device's memory.
#pragma once

#include "device/portable.hpp"
#include "roost/metric.hpp"

namespace roost {

/// A row's position. Live rows fill the slots from 0 up, without gaps.
using Slot = std::uint32_t;

/// A column's value, encoded so that unsigned order is the order of the values.
using Cell = std::uint64_t;

inline constexpr Cell sign_bit = Cell{1} << 63;

ROOST_PORTABLE constexpr Cell signed_cell(std::int64_t value) {
  return static_cast<Cell>(value) ^ sign_bit;
}

ROOST_PORTABLE constexpr std::int64_t signed_value(Cell cell) {
  return static_cast<std::int64_t>(cell ^ sign_bit);
}

/// What bounds a row's score from its codes; see bounds.hpp.
struct alignas(16) RowMeta {
  float scale;
  float bias;
  float error;
  float norm;
};

inline constexpr std::uint32_t page_rows = 128;
inline constexpr std::uint32_t id_column = 0;

/// The arrays of `page_rows` consecutive slots. Kernels may read up to 64 bytes past a row's codes
/// or vector, and ignore what they find there.
struct Page {
  std::uint8_t* codes;  ///< In the back end's own encoding.
  std::byte* vectors;
  RowMeta* meta;
  float* factors;  ///< See scoring.hpp.
  Cell* cells;     ///< Column after column.
};

/// Its pointers are in device memory.
struct TableView {
  const Page* pages;
  const float* centre;  ///< `code_bytes` values, zero past `dim`.
  const float* signs;   ///< `code_bytes` random signs, each over the root of its block's size.
  float centre_norm;
  std::uint32_t dim;
  std::uint32_t vector_bytes;  ///< Of a row, padded with zeros to a multiple of four elements.
  std::uint32_t code_bytes;    ///< `dim` rounded up to 16.
  std::uint32_t columns;       ///< The id included.
  Metric metric;
  bool half;

  [[nodiscard]] ROOST_PORTABLE std::uint32_t element_bytes() const { return half ? 2 : 4; }
  [[nodiscard]] ROOST_PORTABLE const Page& page(Slot slot) const { return pages[slot / page_rows]; }

  [[nodiscard]] ROOST_PORTABLE std::uint8_t* codes(Slot slot) const {
    return page(slot).codes + std::size_t{slot % page_rows} * code_bytes;
  }
  [[nodiscard]] ROOST_PORTABLE std::byte* vector(Slot slot) const {
    return page(slot).vectors + std::size_t{slot % page_rows} * vector_bytes;
  }
  [[nodiscard]] ROOST_PORTABLE RowMeta& meta(Slot slot) const {
    return page(slot).meta[slot % page_rows];
  }
  [[nodiscard]] ROOST_PORTABLE float& factor(Slot slot) const {
    return page(slot).factors[slot % page_rows];
  }
  [[nodiscard]] ROOST_PORTABLE Cell& cell(Slot slot, std::uint32_t column) const {
    return page(slot).cells[column * page_rows + slot % page_rows];
  }
  [[nodiscard]] ROOST_PORTABLE std::int64_t id(Slot slot) const {
    return signed_value(cell(slot, id_column));
  }
};

/// Some rows of a table: a list in device memory or, without one, the first `count` slots.
struct RowSet {
  const Slot* slots;
  std::uint32_t count;

  ROOST_PORTABLE Slot operator[](std::uint32_t position) const {
    return slots != nullptr ? slots[position] : position;
  }
};

struct RowMove {
  Slot from;
  Slot to;
};

}  // namespace roost
