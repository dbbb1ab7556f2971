// The vector loops of products, compiled for each instruction set and chosen at run time.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "device/kernel.hpp"
#include "device/portable.hpp"
#include "device/scalar.hpp"

namespace roost::cpu::products {

using Index = std::int64_t;

/// A matrix with any strides.
struct View {
  const float* values;
  Index row;
  Index column;

  [[nodiscard]] View at(Index i, Index j) const {
    return {values + i * row + j * column, row, column};
  }
  [[nodiscard]] View transposed() const { return {values, column, row}; }
};

/// Rows that take activation(sum + what they hold, if `adds` + bias + residual).
template <class T>
struct OutputOf {
  T* values;
  Index row;
  bool adds = false;
  const T* bias = nullptr;
  const T* residual = nullptr;
  kernel::Activation activation = kernel::Activation::none;

  [[nodiscard]] OutputOf at(Index i, Index j) const {
    OutputOf moved = *this;
    moved.values += i * row + j;
    if (bias != nullptr) moved.bias += j;
    if (residual != nullptr) moved.residual += i * row + j;
    return moved;
  }
};
using Output = OutputOf<float>;

/// [rows, depth] times [depth, columns].
struct Block {
  View a;
  View b;
  Index rows, columns, depth;
  Output out;
  /// What the caller reads next. It is fetched a little at a time, behind the arithmetic.
  const float* upcoming = nullptr;
  Index upcoming_count = 0;
};

/// Adds [rows, depth] times [depth, width] to dense `sums`. `width` is whole vectors, and at most
/// as many as a panel has.
struct DoubleBlock {
  const double* a;
  Index a_row, a_column;
  const double* b;
  Index b_row;
  Index rows, width, depth;
  double* sums;
};

/// Where one position of a window lies in the input, and its first row of weights.
struct Tap {
  const float* x;
  const float* weights;
};

/// Pixels whose windows are clipped alike, of a convolution whose groups each lie in one vector.
struct Stencil {
  std::span<const Tap> taps;
  Index group;  ///< Its channels, and its filters: a power of two. Each has a row of weights.
  Index weight_row;
  Index pixels, x_step, channels;
  Output out;
};

/// The scores of some keys, a row each, for a query in each column.
struct Scores {
  float* values;
  View bias;  ///< Its rows are dense, or else repeat one value.
  float scale;
  Index keys, width;
  float* greatest;  ///< Of each query's scores so far.
  float* totals;    ///< Of their exponentials.
  float* sums;      ///< [sum_rows, width], weighted by the same.
  Index sum_rows;
};

/// The rows that are multiplied at once.
inline constexpr Index tile_rows = 6;

struct Routines {
  Index lanes;
  /// The most columns that are multiplied at once.
  Index panel;

  /// `b` is at most a panel wide, and its rows are dense and can be read in whole vectors.
  void (*multiply)(const Block& block);
  /// The rows of `a` and the columns of `b` are dense, and a vector or more long.
  void (*dot)(const Block& block);
  void (*copy)(View from, Index rows, Index columns, float* to, Index to_row);
  /// `sums` may be `out` itself.
  void (*finish)(View sums, Index rows, Index columns, const Output& out);
  /// Uses up `sums`, which are dense.
  void (*finish_narrow)(float* sums, Index rows, Index columns, const OutputOf<scalar::Brain>& out);
  void (*stencil)(const Stencil& stencil);
  /// Turns scores into weights, and rescales what has been summed to their new maximum.
  void (*soften)(const Scores& scores);
  /// Divides each column of dense `sums` by its total.
  void (*normalise)(float* sums, const float* totals, Index rows, Index width, bool nan_is_zero);

  /// Winograd's transform of 4 by 4 pixels of whole vectors, to 16 planes.
  void (*spread)(const std::array<const float*, 16>& pixels, Index channels, float* planes,
                 Index plane);
  /// The same for `count` filter weights of each of 3 by 3 taps.
  void (*spread_taps)(const float* taps, Index tap, Index count, float* planes, Index plane);
  /// From 16 planes back to the first `rows` by `columns` of 2 by 2 pixels, whose second row is
  /// `line` pixels on. Returns whether all sums were finite.
  bool (*collect)(const float* planes, Index plane, Index channels, Index rows, Index columns,
                  Index line, const Output& out);

  Index double_lanes;
  void (*multiply_doubles)(const DoubleBlock& block);

  /// Copies to dense rows of whole vectors.
  View pack(View from, Index rows, Index columns, float* to) const;
};

/// The best that this processor runs.
Routines best_routines();

}  // namespace roost::cpu::products
