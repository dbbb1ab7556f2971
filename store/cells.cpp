// Numbers as cells, whose unsigned order is that of the numbers. A comparison is then a range.
#include "store/cells.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/convert.hpp"

namespace roost {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any integer exactly");

/// The 64-bit type whose bits become the cell.
DType widest(DType dtype) {
  if (is_float(dtype)) return DType::float64;
  return is_signed_integer(dtype) ? DType::int64 : DType::uint64;
}

/// The bits to flip between a value and its cell, in either direction.
Cell flips(DType wide, bool negative) {
  if (wide == DType::uint64) return 0;
  return wide == DType::float64 && negative ? ~Cell{0} : sign_bit;
}

Cell float_cell(double value) {
  return std::bit_cast<Cell>(value) ^ flips(DType::float64, std::signbit(value));
}

/// `first` and `last` bound the values equal to the number; `last` is the smaller if there are
/// none.
template <class T>
std::optional<std::pair<T, T>> relate(Operator op, T least, T first, T last, T greatest) {
  T low = least;
  T high = greatest;
  if (op == Operator::less) high = first - 1;
  if (op == Operator::greater) low = last + 1;
  if (op == Operator::less_equal || op == Operator::equal) high = last;
  if (op == Operator::greater_equal || op == Operator::equal) low = first;
  low = std::max(low, least);
  high = std::min(high, greatest);
  return low <= high ? std::optional(std::pair(low, high)) : std::nullopt;
}

}  // namespace

void encode_cells(const Tensor& values, Cell* cells, std::size_t count, std::size_t stride) {
  const Tensor wide = values.as(widest(values.dtype()));
  const std::size_t step = wide.size() == 1 ? 0 : sizeof(Cell);
  for (std::size_t i = 0; i < count; ++i) {
    Cell bits = 0;
    std::memcpy(&bits, wide.data() + i * step, sizeof bits);
    cells[i * stride] = bits ^ flips(wide.dtype(), bits >= sign_bit);
  }
}

Tensor decode_cells(DType dtype, const Cell* cells, std::size_t count, std::size_t stride) {
  Tensor wide(widest(dtype), {static_cast<std::int64_t>(count)});
  for (std::size_t i = 0; i < count; ++i) {
    const Cell bits = cells[i * stride] ^ flips(wide.dtype(), cells[i * stride] < sign_bit);
    std::memcpy(wide.data() + i * sizeof bits, &bits, sizeof bits);
  }
  return wide.as(dtype);
}

std::optional<CellRange> matching_cells(DType dtype, Operator op, long double number) {
  if (std::isnan(number)) return std::nullopt;
  if (is_float(dtype)) {
    // The two zeros are neighbouring cells, and the NaNs lie beyond the infinities.
    const double value = round_to(dtype, static_cast<double>(number));
    const auto range = relate(op, float_cell(-HUGE_VAL), float_cell(value == 0 ? -0.0 : value),
                              float_cell(value == 0 ? 0.0 : value), float_cell(HUGE_VAL));
    return range ? std::optional<CellRange>({range->first, range->second}) : std::nullopt;
  }
  const long double least = is_signed_integer(dtype) ? -0x1p63L : 0;
  const auto range =
      relate(op, least, std::ceil(number), std::floor(number), least + (0x1p64L - 1));
  if (!range) return std::nullopt;
  return CellRange{static_cast<Cell>(range->first - least),
                   static_cast<Cell>(range->second - least)};
}

}  // namespace roost
