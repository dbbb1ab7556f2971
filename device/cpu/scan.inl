// The int8 scan. Part of kernels.cpp.
//
// Rows lie one after another, so that any selection of them reads only its own bytes. The scan
// transposes a few at a time into a panel with a row in each lane, after which a product needs no
// sum across lanes, and one loop serves any number of queries.

constexpr std::uint32_t tile_rows = 2 * lanes;
constexpr std::uint32_t tile_queries = has_32_registers ? 12 : 5;
static_assert(tile_rows <= panel_rows);

/// A tile of consecutive slots, which lie in one page.
class Run {
 public:
  HWY_INLINE void locate(const TableView& table, RowSet rows, std::uint32_t first) {
    first_ = first < rows.count ? first : 0;
    codes_ = table.codes(first_);
    meta_ = &table.meta(first_);
    stride_ = table.code_bytes;
  }

  [[nodiscard]] Slot slot(std::uint32_t row) const { return first_ + row; }
  [[nodiscard]] const std::uint8_t* codes(std::uint32_t row) const {
    return codes_ + row * stride_;
  }
  [[nodiscard]] const RowMeta* meta() const { return meta_; }

  /// What to fetch while `row` of another tile is read at `offset`. Memory is quickest in order.
  [[nodiscard]] const std::uint8_t* upcoming(std::uint32_t row, std::size_t offset) const {
    return codes(row / lanes * lanes) + offset * lanes + row % lanes * sizeof(Ints);
  }

 private:
  Slot first_;
  const std::uint8_t* codes_;
  const RowMeta* meta_;
  std::size_t stride_;
};

/// A tile of listed slots. Past the end of the list, it repeats the last one.
class Scatter {
 public:
  HWY_INLINE void locate(const TableView& table, RowSet rows, std::uint32_t first) {
    for (std::uint32_t i = 0; i < tile_rows; ++i) {
      slots_[i] = rows.slots[std::min(first + i, rows.count - 1)];
      codes_[i] = table.codes(slots_[i]);
      meta_[i] = table.meta(slots_[i]);
    }
  }

  [[nodiscard]] Slot slot(std::uint32_t row) const { return slots_[row]; }
  [[nodiscard]] const std::uint8_t* codes(std::uint32_t row) const { return codes_[row]; }
  [[nodiscard]] const RowMeta* meta() const { return meta_.data(); }
  [[nodiscard]] const std::uint8_t* upcoming(std::uint32_t row, std::size_t offset) const {
    return codes_[row] + offset;
  }

 private:
  std::array<Slot, tile_rows> slots_;
  std::array<const std::uint8_t*, tile_rows> codes_;
  std::array<RowMeta, tile_rows> meta_;
};

/// Makes `panel[word][row]` hold four codes of the tile, while those of `ahead` are fetched.
template <class Tile>
HWY_INLINE void fill_panel(const Tile& tile, const Tile& ahead, std::uint32_t words,
                           std::int32_t* panel) {
  for (std::uint32_t first = 0; first < tile_rows; first += lanes) {
    for (std::size_t word = 0; word < words; word += lanes) {
      std::array<Ints, lanes> square;
#pragma GCC unroll 16
      for (std::uint32_t i = 0; i < lanes; ++i) {
        const auto* row = reinterpret_cast<const std::int32_t*>(tile.codes(first + i));
        square[i] = hn::LoadU(ints, row + word);
        __builtin_prefetch(ahead.upcoming(first + i, word * 4), 0, 2);
      }
      transpose(ints, square);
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
class TileMeta {
 public:
  HWY_INLINE TileMeta(const RowMeta* meta, const RowMeta* ahead) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i) {
      fields_[i / 4][i % 4] = hn::LoadU(floats, reinterpret_cast<const float*>(meta) + i * lanes);
      __builtin_prefetch(reinterpret_cast<const float*>(ahead) + i * lanes);
    }
    transpose(floats, fields_[0]);
    transpose(floats, fields_[1]);
  }

  /// A bit for each row whose lower bound, as `bound` gives it, is within the cutoff.
  HWY_INLINE std::uint64_t within(const QueryMeta& query, const std::int32_t* products,
                                  float cutoff) const {
    std::uint64_t bits = 0;
#pragma GCC unroll 2
    for (std::size_t half = 0; half < 2; ++half) {
      const auto& [scale, bias, error, norm] = fields_[half];
      const Floats product = hn::ConvertTo(floats, hn::Load(ints, products + half * lanes));
      Floats lower = hn::Mul(hn::Set(floats, query.weight), bias);
      lower = hn::NegMulAdd(hn::Mul(product, scale), hn::Set(floats, query.scale), lower);
      lower = hn::NegMulAdd(hn::Set(floats, query.norm), error, lower);
      lower = hn::NegMulAdd(hn::Set(floats, query.error), norm, lower);
      bits |= mask_bits(floats, hn::Le(lower, hn::Set(floats, cutoff))) << (half * lanes);
    }
    return bits;
  }

 private:
  std::array<std::array<Floats, 4>, 2> fields_;
};

template <class Tile>
void scan_tiles(const TableView& table, RowRange range, const PackedQueries& queries,
                const float* cutoffs, std::int32_t* panel, ScanSink& sink) {
  static constexpr auto by_count =
      multipliers(std::make_integer_sequence<std::uint32_t, tile_queries>());
  const std::uint32_t words = table.code_bytes / 4;
  const std::uint32_t group = ceil_div(queries.count, ceil_div(queries.count, tile_queries));
  alignas(64) std::array<std::int32_t, std::size_t{tile_queries} * tile_rows> products;
  std::array<Tile, 2> tiles;

  tiles[0].locate(table, range.rows, range.begin);
  for (std::uint32_t first = range.begin, turn = 0; first < range.end; first += tile_rows) {
    const Tile& tile = tiles[turn];
    Tile& ahead = tiles[turn ^= 1];
    ahead.locate(table, range.rows, first + tile_rows);
    const TileMeta meta(tile.meta(), ahead.meta());
    fill_panel(tile, ahead, words, panel);
    const std::uint64_t real = (std::uint64_t{1} << std::min(tile_rows, range.end - first)) - 1;

    for (std::uint32_t start = 0; start < queries.count; start += group) {
      const auto some = queries.slice(table, start, std::min(group, queries.count - start));
      by_count[some.count - 1](panel, words, some, padded_width(table), products.data());
      for (std::uint32_t q = 0; q < some.count; ++q) {
        const std::int32_t* own = &products[std::size_t{q} * tile_rows];
        std::uint64_t bits = meta.within(some.meta[q], own, cutoffs[start + q]) & real;
        for (; bits != 0; bits &= bits - 1) {
          const int i = __builtin_ctzll(bits);
          sink.offer(start + q, tile.slot(i), bound(some.meta[q], tile.meta()[i], own[i]));
        }
      }
    }
  }
}

void scan(const TableView& table, RowRange range, const PackedQueries& queries,
          const float* cutoffs, std::uint8_t* panel, ScanSink& sink) {
  const auto by_tile = range.rows.slots == nullptr ? scan_tiles<Run> : scan_tiles<Scatter>;
  by_tile(table, range, queries, cutoffs, reinterpret_cast<std::int32_t*>(panel), sink);
}
