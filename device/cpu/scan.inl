// The int8 scan. Part of kernels.cpp.
//
// Rows lie one after another, so that any selection of them reads only its own bytes. The scan
// transposes a few at a time into a panel with a row in each lane, after which a product needs no
// sum across lanes, and one loop serves any number of queries.

constexpr std::uint32_t tile_rows = 2 * lanes;
constexpr std::uint32_t tile_queries = has_32_registers ? 12 : 5;
static_assert(tile_rows <= panel_rows);

struct Tile {
  std::array<const std::uint8_t*, tile_rows> codes;
  std::array<const RowMeta*, tile_rows> meta;
  std::array<Slot, tile_rows> slots;

  /// Past the end of the rows, it repeats the last one.
  HWY_INLINE void locate(const TableView& table, RowSet rows, std::uint32_t first) {
    for (std::uint32_t i = 0; i < tile_rows; ++i) {
      slots[i] = rows[std::min(first + i, rows.count - 1)];
      codes[i] = table.codes(slots[i]);
      meta[i] = &table.meta(slots[i]);
    }
  }
};

HWY_INLINE void transpose(std::array<Ints, lanes>& square) {
  if constexpr (lanes > 1) {
#pragma GCC unroll 4
    for (std::uint32_t stage = 1; stage < lanes; stage *= 2) {
      std::array<Ints, lanes> next;
#pragma GCC unroll 8
      for (std::uint32_t i = 0; i < lanes / 2; ++i) {
#if HWY_TARGET != HWY_SCALAR
        next[i] = hn::ConcatEven(ints, square[2 * i + 1], square[2 * i]);
        next[i + lanes / 2] = hn::ConcatOdd(ints, square[2 * i + 1], square[2 * i]);
#endif
      }
      square = next;
    }
  }
}

/// Makes `panel[word][row]` hold four codes of the tile, while those of `ahead` are fetched.
HWY_INLINE void fill_panel(const Tile& tile, const Tile& ahead, std::uint32_t words,
                           std::int32_t* panel) {
  for (std::uint32_t first = 0; first < tile_rows; first += lanes) {
    for (std::size_t word = 0; word < words; word += lanes) {
      std::array<Ints, lanes> square;
#pragma GCC unroll 16
      for (std::uint32_t i = 0; i < lanes; ++i) {
        const auto* row = reinterpret_cast<const std::int32_t*>(tile.codes[first + i]);
        square[i] = hn::LoadU(ints, row + word);
        __builtin_prefetch(ahead.codes[first + i] + word * 4, 0, 2);
      }
      transpose(square);
#pragma GCC unroll 16
      for (std::uint32_t i = 0; i < lanes; ++i) {
        hn::Store(square[i], ints, panel + (word + i) * tile_rows + first);
      }
    }
  }
}

/// Writes `products[query][row]` for the first `Count` queries.
template <std::uint32_t Count>
HWY_NOINLINE void multiply(const std::int32_t* panel, std::uint32_t words,
                           const PackedQueries& queries, std::size_t stride,
                           std::int32_t* products) {
  std::array<Ints, Count> low;
  std::array<Ints, Count> high;
#pragma GCC unroll 12
  for (std::uint32_t q = 0; q < Count; ++q)
    low[q] = high[q] = hn::Set(ints, queries.corrections[q]);
  const std::int8_t* codes = queries.codes;
  for (std::size_t word = 0; word < words; ++word, panel += tile_rows, codes += 4) {
    const Ints low_rows = hn::Load(ints, panel);
    const Ints high_rows = hn::Load(ints, panel + lanes);
#pragma GCC unroll 12
    for (std::uint32_t q = 0; q < Count; ++q) {
      std::int32_t four = 0;
      std::memcpy(&four, codes + q * stride, sizeof four);
      const Ints query = hn::Set(ints, four);
      low[q] = add_products(low[q], low_rows, query);
      high[q] = add_products(high[q], high_rows, query);
    }
  }
#pragma GCC unroll 12
  for (std::size_t q = 0; q < Count; ++q) {
    hn::Store(low[q], ints, products + q * tile_rows);
    hn::Store(high[q], ints, products + q * tile_rows + lanes);
  }
}

template <std::uint32_t... Index>
constexpr auto multipliers(std::integer_sequence<std::uint32_t, Index...> /*counts*/) {
  return std::array{&multiply<Index + 1>...};
}

/// The meta of a tile, with a row in each lane.
struct TileMeta {
  alignas(64) std::array<float, tile_rows> scale, bias, error, norm;

  HWY_INLINE void gather(const Tile& tile, const Tile& ahead) {
    for (std::uint32_t i = 0; i < tile_rows; ++i) {
      __builtin_prefetch(ahead.meta[i]);
      scale[i] = tile.meta[i]->scale;
      bias[i] = tile.meta[i]->bias;
      error[i] = tile.meta[i]->error;
      norm[i] = tile.meta[i]->norm;
    }
  }

  /// A bit for each row whose lower bound, as `bound` gives it, is within the cutoff.
  HWY_INLINE std::uint64_t within(const QueryMeta& query, const std::int32_t* products,
                                  float cutoff) const {
    std::uint64_t bits = 0;
#pragma GCC unroll 2
    for (std::uint32_t i = 0; i < tile_rows; i += lanes) {
      const Floats product = hn::ConvertTo(floats, hn::Load(ints, products + i));
      Floats lower = hn::Mul(hn::Set(floats, query.weight), hn::Load(floats, &bias[i]));
      lower = hn::NegMulAdd(hn::Mul(product, hn::Load(floats, &scale[i])),
                            hn::Set(floats, query.scale), lower);
      lower = hn::NegMulAdd(hn::Set(floats, query.norm), hn::Load(floats, &error[i]), lower);
      lower = hn::NegMulAdd(hn::Set(floats, query.error), hn::Load(floats, &norm[i]), lower);
      bits |= mask_bits(floats, hn::Le(lower, hn::Set(floats, cutoff))) << i;
    }
    return bits;
  }
};

void scan(const TableView& table, RowRange range, const PackedQueries& queries,
          const float* cutoffs, std::uint8_t* panel_bytes, ScanSink& sink) {
  static constexpr auto by_count =
      multipliers(std::make_integer_sequence<std::uint32_t, tile_queries>());
  auto* panel = reinterpret_cast<std::int32_t*>(panel_bytes);
  const std::uint32_t words = table.code_bytes / 4;
  const std::uint32_t group = ceil_div(queries.count, ceil_div(queries.count, tile_queries));
  alignas(64) std::array<std::int32_t, std::size_t{tile_queries} * tile_rows> products;
  std::array<Tile, 2> tiles;
  TileMeta meta;

  tiles[0].locate(table, range.rows, range.begin);
  for (std::uint32_t first = range.begin, turn = 0; first < range.end; first += tile_rows) {
    const Tile& tile = tiles[turn];
    Tile& ahead = tiles[turn ^= 1];
    ahead.locate(table, range.rows, first + tile_rows);
    meta.gather(tile, ahead);
    fill_panel(tile, ahead, words, panel);
    const std::uint64_t real = (std::uint64_t{1} << std::min(tile_rows, range.end - first)) - 1;

    for (std::uint32_t start = 0; start < queries.count; start += group) {
      const PackedQueries some =
          queries.slice(table, start, std::min(group, queries.count - start));
      by_count[some.count - 1](panel, words, some, padded_width(table), products.data());
      for (std::uint32_t q = 0; q < some.count; ++q) {
        const std::int32_t* row_products = &products[std::size_t{q} * tile_rows];
        std::uint64_t bits = meta.within(some.meta[q], row_products, cutoffs[start + q]) & real;
        for (; bits != 0; bits &= bits - 1) {
          const int i = __builtin_ctzll(bits);
          sink.offer(start + q, tile.slots[i], bound(some.meta[q], *tile.meta[i], row_products[i]));
        }
      }
    }
  }
}
