// Bounds on a row's score from its int8 codes, which let a search skip rows and stay exact.
//
// With the table's centre m and its rotation R, a row x is packed as u = R(x - m) and a query q as
// p = R(q - w m). Under `cosine` both are normalised first. A smaller score is better, and
//
//   score = offset(q) + w bias(x) - p.u
//
//   l2, cosine   score = |q - x|^2 / 2   w = 1           bias = |u|^2 / 2    offset = |p|^2 / 2
//   dot          score = -q.x            w = q.m / m.m   bias = -m.(x - m)   offset = -q.m
//
// The codes give p.u to within |p| error(u) + error(p) |codes of u|. Bounds leave out the offset.
#pragma once

#include <cmath>

#include "device/table_view.hpp"

namespace roost {

/// Covers, relative to the norms involved, float32 rounding in packing, bounding and scoring.
inline constexpr float rounding = 1e-5F;
/// Added to norms, since smaller values underflow when squared.
inline constexpr float least_norm = 1e-16F;
/// Larger vectors could overflow a bound. They get none, and are always scored.
inline constexpr float greatest_norm = 1e15F;

inline constexpr int row_levels = 127;
inline constexpr std::uint32_t rotation_width = 128;

/// The size of the Hadamard block that starts `rest` values before the end of the codes.
ROOST_PORTABLE std::uint32_t rotation_block(std::uint32_t rest) {
  std::uint32_t size = rotation_width;
  while (size > rest) size /= 2;
  return size;
}

/// What a back end measures while it packs a vector v into p or u.
struct PackSums {
  double input_squares;  ///< |v|^2
  double along_centre;   ///< m.v for a query; m.(v - m) for a row
  double squares;        ///< Of the rotated values.
  double error_squares;  ///< Of what the codes miss of them.
  float scale;           ///< The value of one step of a code.
};

struct QueryMeta {
  float scale;
  float weight;
  float norm;
  float error;
  float offset;
  float slack;
  float factor;  ///< See scoring.hpp.
};

ROOST_PORTABLE float code_scale(float largest, int levels) {
  return fmaxf(largest, least_norm) / static_cast<float>(levels);
}

ROOST_PORTABLE float padded_norm(double squares) {
  return sqrtf(static_cast<float>(squares)) * 1.001F + least_norm;
}

/// Under `dot`, taking out a query's whole share of the centre keeps pruning at any query length.
ROOST_PORTABLE float centre_weight(const TableView& table, double along_centre) {
  if (table.metric != Metric::dot) return 1;
  if (table.centre_norm < 1e-12F) return 0;
  return static_cast<float>(along_centre) / (table.centre_norm * table.centre_norm);
}

ROOST_PORTABLE RowMeta row_meta(const TableView& table, const PackSums& sums) {
  const float norm = padded_norm(sums.squares);
  if (!(norm < greatest_norm)) return {0, 0, infinity, infinity};
  const float error = padded_norm(sums.error_squares);
  const double bias = table.metric == Metric::dot ? -sums.along_centre : sums.squares / 2;
  return {sums.scale, static_cast<float>(bias), error, norm + error};
}

ROOST_PORTABLE QueryMeta query_meta(const TableView& table, const PackSums& sums, float factor) {
  const float norm = padded_norm(sums.squares);
  const float error = padded_norm(sums.error_squares);
  const float length = table.metric == Metric::dot ? padded_norm(sums.input_squares) : norm;
  if (!(norm < greatest_norm && length < greatest_norm)) {
    return {0, 0, infinity, infinity, 0, infinity, factor};
  }
  if (table.metric != Metric::dot) {
    const auto offset = static_cast<float>(sums.squares / 2);
    return {sums.scale, 1, norm, error, offset, 6 * rounding * norm * norm, factor};
  }
  return {sums.scale,
          centre_weight(table, sums.along_centre),
          norm,
          error + 3 * rounding * length,
          static_cast<float>(-sums.along_centre),
          6 * rounding * length * table.centre_norm,
          factor};
}

struct Bound {
  float lower;
  float upper;
};

/// `product` is that of the two vectors' codes.
ROOST_PORTABLE Bound bound(const QueryMeta& query, const RowMeta& row, int product) {
  const float estimate =
      fmaf(static_cast<float>(product) * row.scale, -query.scale, query.weight * row.bias);
  const float margin = fmaf(query.norm, row.error, query.error * row.norm);
  return {estimate - margin, estimate + margin};
}

/// A row whose lower bound exceeds this ranks after every row whose upper bound is `upper`.
///
/// Rounding is relative to |p|^2 + |u|^2, which is at most 3 |p|^2 + 4 score. So it can be added
/// here, once, instead of to every bound.
ROOST_PORTABLE float cutoff_for_bound(Metric metric, const QueryMeta& query, float upper) {
  const float relative = metric == Metric::dot ? 0 : 12 * rounding * fabsf(upper + query.offset);
  // fminf turns the NaN of opposite infinities into no cutoff at all.
  return fminf(upper + query.slack + relative, infinity);
}

/// The same, for rows whose exact key is `key`.
ROOST_PORTABLE float cutoff_for_key(Metric metric, const QueryMeta& query, float key) {
  const float score = metric == Metric::l2 ? key * key / 2 : key;
  return cutoff_for_bound(metric, query, score - query.offset);
}

}  // namespace roost
