// The parts of exact scoring that every back end shares.
//
// A back end sums one term per element in float32, in an order fixed by the width alone: (q - x)^2
// for `l2`, the same of the normalised vectors for `cosine`, and q x for `dot`. Each vector has a
// factor. Under `cosine` it is the inverse norm; under `l2` it is 0 if the vector has elements so
// small that a difference could vanish when squared, else 1. Where float32 lacks the range, the
// pair is scored again in float64.
#pragma once

#include <bit>
#include <cmath>

#include "device/table_view.hpp"

namespace roost {

/// A lane adds this many terms before it carries them up, which bounds rounding at any width.
inline constexpr std::uint32_t terms_per_carry = 64;

/// Non-zero elements below this make a vector's `l2` factor 0.
inline constexpr float tiny_element = 0x1p-30F;

ROOST_PORTABLE float vector_factor(Metric metric, double squares, bool has_tiny_element) {
  if (metric != Metric::cosine) return has_tiny_element ? 0 : 1;
  // NaN spreads through the float32 sum and through packing, which both then give way.
  return squares > 1e-28 && squares < 1e36 ? static_cast<float>(1 / sqrt(squares)) : nanf("");
}

ROOST_PORTABLE bool sum_is_reliable(Metric metric, float sum, float query_factor, float factor) {
  const bool may_have_vanished = metric == Metric::l2 && query_factor * factor == 0;
  return fabsf(sum) < infinity && fabsf(sum) >= (may_have_vanished ? 1e-25F : 0);
}

template <class Real>
ROOST_PORTABLE float value_of_sum(Metric metric, Real sum) {
  if (metric == Metric::l2) return static_cast<float>(std::sqrt(sum));
  if (metric == Metric::dot) return static_cast<float>(sum);
  return sum < 4 ? static_cast<float>(sum) / 2 : 2;
}

/// `row(i)` gives an element of the row as a float.
template <class Row>
ROOST_PORTABLE float value_in_double(Metric metric, const float* query, Row row,
                                     std::uint32_t dim) {
  double query_norm = 1;
  double row_norm = 1;
  if (metric == Metric::cosine) {
    query_norm = row_norm = 0;
    for (std::uint32_t i = 0; i < dim; ++i) {
      query_norm += static_cast<double>(query[i]) * query[i];
      row_norm += static_cast<double>(row(i)) * row(i);
    }
    query_norm = sqrt(query_norm);
    row_norm = sqrt(row_norm);
  }
  double sum = 0;
  for (std::uint32_t i = 0; i < dim; ++i) {
    const double q = query[i] / query_norm;
    const double x = row(i) / row_norm;
    sum += metric == Metric::dot ? q * x : (q - x) * (q - x);
  }
  return value_of_sum(metric, sum);
}

/// Turns a value into a key, of which the smallest is best, and back. Zero keeps one sign.
ROOST_PORTABLE float flip_for_rank(Metric metric, float value) {
  return metric == Metric::dot ? 0.0F - value : value;
}

/// Unsigned bits in the order of the floats.
ROOST_PORTABLE std::uint32_t ordered_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31);
}

ROOST_PORTABLE float ordered_float(std::uint32_t bits) {
  return std::bit_cast<float>(bits ^ (bits >> 31 != 0 ? 1U << 31 : ~0U));
}

struct alignas(16) Hit {
  float key;
  Slot slot;
  std::int64_t id;

  ROOST_PORTABLE bool operator<(const Hit& other) const {
    return key < other.key || (key == other.key && id < other.id);
  }
};

}  // namespace roost
