// The inner loops of float64 products, tiled as those of float32 are. Part of routines.cpp.

constexpr hn::CappedTag<double, 8> doubles;
constexpr Index double_lanes = hn::MaxLanes(doubles);
using Doubles = hn::Vec<decltype(doubles)>;

template <Index Rows, Index Vectors>
HWY_NOINLINE void multiply_double_tile(const DoubleBlock& block, Index first) {
  std::array<Doubles, Rows * Vectors> sums;
  double* totals = block.sums + first * Vectors * double_lanes;
#pragma GCC unroll 24
  for (Doubles& sum : sums) sum = hn::Zero(doubles);
  const double* a = block.a + first * block.a_row;
  const double* b = block.b;
  for (Index left = block.depth; left > 0; --left, a += block.a_column, b += block.b_row) {
    std::array<Doubles, Vectors> columns;
#pragma GCC unroll 4
    for (Index j = 0; j < Vectors; ++j) columns[j] = hn::LoadU(doubles, b + j * double_lanes);
#pragma GCC unroll 6
    for (Index i = 0; i < Rows; ++i) {
      const Doubles factor = hn::Set(doubles, a[i * block.a_row]);
#pragma GCC unroll 4
      for (Index j = 0; j < Vectors; ++j) {
        sums[i * Vectors + j] = hn::MulAdd(factor, columns[j], sums[i * Vectors + j]);
      }
    }
  }
#pragma GCC unroll 24
  for (Index s = 0; s < Rows * Vectors; ++s, totals += double_lanes) {
    hn::StoreU(hn::Add(sums[s], hn::LoadU(doubles, totals)), doubles, totals);
  }
}

template <Index... Size>
constexpr auto double_multipliers(std::integer_sequence<Index, Size...> /*sizes*/) {
  return std::array{&multiply_double_tile<Size % tile_rows + 1, Size / tile_rows + 1>...};
}

void multiply_doubles(const DoubleBlock& block) {
  static constexpr auto multipliers =
      double_multipliers(std::make_integer_sequence<Index, tile_rows * tile_vectors>());
  const auto* by_rows = &multipliers[(block.width / double_lanes - 1) * tile_rows];
  for (Index first = 0; first < block.rows; first += tile_rows) {
    by_rows[std::min(block.rows - first, tile_rows) - 1](block, first);
  }
}
