// The inner loops of matrix products, whose sums stay in registers. Part of routines.cpp.

constexpr Index tile_vectors = has_32_registers ? 4 : 2;
constexpr Index panel = tile_vectors * lanes;

/// What a tile fetches into the second-level cache, `step` bytes further at each depth.
struct Lookahead {
  const char* next;
  Index step;
};

/// Multiplies `Rows` rows from `first` on by `Vectors` vectors of columns.
template <Index Rows, Index Vectors>
HWY_NOINLINE void multiply_tile(const Block& block, Index first, Lookahead ahead) {
  constexpr Index count = Rows * Vectors;
  const Output out = block.out.at(first, 0);
  std::array<Floats, count> sums;
#pragma GCC unroll 24
  for (Index s = 0; s < count; ++s) {
    sums[s] = hn::Zero(floats);
    const Index place = s / Vectors * out.row + s % Vectors * lanes;
    __builtin_prefetch(out.values + place);
    if (out.residual != nullptr) __builtin_prefetch(out.residual + place);
  }

  const float* a = block.a.values + first * block.a.row;
  const float* b = block.b.values;
  const Index a_row = block.a.row;
  const Index a_step = block.a.column;
  const Index b_step = block.b.row;
  for (Index left = block.depth; left > 0; --left, a += a_step, b += b_step) {
    __builtin_prefetch(ahead.next, 0, 2);
    ahead.next += ahead.step;
    std::array<Floats, Vectors> columns;
#pragma GCC unroll 4
    for (Index j = 0; j < Vectors; ++j) columns[j] = load(b + j * lanes);
#pragma GCC unroll 6
    for (Index i = 0; i < Rows; ++i) {
      const Floats factor = hn::Set(floats, a[i * a_row]);
#pragma GCC unroll 4
      for (Index j = 0; j < Vectors; ++j) {
        sums[i * Vectors + j] = hn::MulAdd(factor, columns[j], sums[i * Vectors + j]);
      }
    }
  }

  if (block.columns != Vectors * lanes) {
    std::array<float, count * lanes> spilled;
#pragma GCC unroll 24
    for (Index s = 0; s < count; ++s) store(sums[s], spilled.data() + s * lanes);
    finish({spilled.data(), Vectors * lanes, 1}, Rows, block.columns, out);
    return;
  }
  finish_vectors<Vectors>(sums, out);
  if (is_smooth(out.activation)) activate_smoothly(out, Rows, Vectors * lanes);
}

template <Index... Size>
constexpr auto tile_multipliers(std::integer_sequence<Index, Size...> /*sizes*/) {
  return std::array{&multiply_tile<Size % tile_rows + 1, Size / tile_rows + 1>...};
}

void multiply(const Block& block) {
  static constexpr auto multipliers =
      tile_multipliers(std::make_integer_sequence<Index, tile_rows * tile_vectors>());
  const auto* by_rows = &multipliers[(block.columns - 1) / lanes * tile_rows];
  const Index tiles = ceil_div(block.rows, tile_rows);
  const Index bytes = block.upcoming_count * sizeof(float);
  Lookahead ahead{reinterpret_cast<const char*>(bytes == 0 ? block.b.values : block.upcoming),
                  std::min<Index>(ceil_div(bytes, tiles * block.depth), 64)};
  for (Index tile = 0, first = 0; tile < tiles; ++tile) {
    // The last tiles share what is left, since one of few rows would wait for its own sums.
    const Index left = block.rows - first;
    const Index rows = tiles - tile == 2 ? (left + 1) / 2 : std::min(left, tile_rows);
    by_rows[rows - 1](block, first, ahead);
    first += rows;
    ahead.next += ahead.step * block.depth;
  }
}

constexpr Index dot_few = has_32_registers ? 4 : 3;
constexpr Index dot_many = 4;

/// The total of each vector's lanes.
HWY_INLINE std::array<float, 16> totals_of(std::array<Floats, 16>& sums) {
#pragma GCC unroll 4
  for (Index count = 8; count * lanes >= 16; count /= 2) {
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) {
      const auto [even, odd] = deal(floats, sums[2 * i], sums[2 * i + 1]);
      sums[i] = hn::Add(even, odd);
    }
  }
  std::array<float, 16> totals;
#pragma GCC unroll 16
  for (Index i = 0; i < 16 / lanes; ++i) store(sums[i], totals.data() + i * lanes);
  return totals;
}

/// Entry `4 i + j` is the product of row `i` of `few` with `many[j]`.
template <Index Few>
HWY_NOINLINE std::array<float, 16> dot_tile(View few, std::array<const float*, dot_many> many,
                                            Index depth, Index ahead) {
  std::array<Floats, 16> sums;
#pragma GCC unroll 16
  for (Floats& sum : sums) sum = hn::Zero(floats);
  const auto step = [&](Index k, auto trim) HWY_ATTR __attribute__((always_inline)) {
    std::array<Floats, Few> rows;
#pragma GCC unroll 4
    for (Index i = 0; i < Few; ++i) rows[i] = trim(load(few.values + i * few.row + k));
#pragma GCC unroll 4
    for (Index j = 0; j < dot_many; ++j) {
      __builtin_prefetch(many[j] + k + ahead, 0, 2);
      const Floats column = trim(load(many[j] + k));
#pragma GCC unroll 4
      for (Index i = 0; i < Few; ++i)
        sums[4 * i + j] = hn::MulAdd(rows[i], column, sums[4 * i + j]);
    }
  };
  Index k = 0;
  for (; k + lanes <= depth; k += lanes) step(k, [](Floats all) HWY_ATTR { return all; });
  if (k < depth) {
    const auto seen = hn::FirstN(floats, k + lanes - depth);
    step(depth - lanes, [&](Floats all) HWY_ATTR { return hn::IfThenZeroElse(seen, all); });
  }
  return totals_of(sums);
}

void dot(const Block& block) {
  static constexpr std::array tiles{&dot_tile<1>, &dot_tile<2>, &dot_tile<3>, &dot_tile<dot_few>};
  // The operand with more vectors passes by once, and the other stays in the cache.
  const bool is_tall = block.rows > block.columns;
  const View few = is_tall ? block.b.transposed() : block.a;
  const View many = is_tall ? block.a : block.b.transposed();
  const auto [few_count, many_count] = std::minmax(block.rows, block.columns);
  const Index few_step = is_tall ? 1 : block.out.row;
  const Index many_step = is_tall ? block.out.row : 1;
  for (Index first = 0; first < many_count; first += dot_many) {
    const Index count = std::min(dot_many, many_count - first);
    std::array<const float*, dot_many> vectors;
    for (Index j = 0; j < dot_many; ++j) vectors[j] = many.at(first + j % count, 0).values;
    for (Index row = 0; row < few_count; row += dot_few) {
      const Index rows = std::min(dot_few, few_count - row);
      const auto totals =
          tiles[rows - 1](few.at(row, 0), vectors, block.depth, 2 * dot_many * many.row);
      for (Index i = 0; i < rows; ++i) {
        float* out = block.out.values + (row + i) * few_step + first * many_step;
        for (Index j = 0; j < count; ++j) {
          out[j * many_step] = totals[4 * i + j] + (block.out.adds ? out[j * many_step] : 0);
        }
      }
    }
  }
  Output out = block.out;
  out.adds = false;
  if (out.bias != nullptr || out.residual != nullptr || out.activation != Activation::none) {
    finish({out.values, out.row, 1}, block.rows, block.columns, out);
  }
}
