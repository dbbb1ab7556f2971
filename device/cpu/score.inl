// Exact values from the stored vectors. Part of kernels.cpp.
//
// A pair has its own accumulator and the same steps in a tile of any shape, so its bits do not
// depend on what it is scored with.

constexpr std::uint32_t score_rows = has_32_registers ? 4 : 2;
constexpr std::uint32_t score_queries = 4;

struct ScoreTile {
  std::array<const std::byte*, score_rows> vectors;
  std::array<float, score_rows> factors;

  HWY_INLINE void locate(const TableView& table, RowSet rows, std::uint32_t first) {
    for (std::uint32_t i = 0; i < score_rows; ++i) {
      const Slot slot = rows[std::min(first + i, rows.count - 1)];
      vectors[i] = table.vector(slot);
      factors[i] = table.factor(slot);
    }
  }
};

template <std::uint32_t Count>
using Sums = std::array<std::array<Floats, score_rows>, Count>;

template <Metric Kind, bool Half, bool Tail, std::uint32_t Count>
HWY_INLINE void add_terms(const TableView& table, const ScoreTile& tile, const ScoreTile& ahead,
                          const PackedQueries& queries, std::size_t at, Sums<Count>& sums) {
  std::array<Floats, score_rows> rows;
#pragma GCC unroll 4
  for (std::uint32_t r = 0; r < score_rows; ++r) {
    rows[r] = load_elements<Half>(tile.vectors[r], at);
    __builtin_prefetch(ahead.vectors[r] + at * (Half ? 2 : 4), 0, 2);
    if constexpr (Tail) rows[r] = keep_first(rows[r], table.dim - at);
    if constexpr (Kind == Metric::cosine) {
      rows[r] = hn::Mul(rows[r], hn::Set(floats, tile.factors[r]));
    }
  }
#pragma GCC unroll 4
  for (std::uint32_t q = 0; q < Count; ++q) {
    Floats query = hn::Load(floats, queries.values + q * padded_width(table) + at);
    if constexpr (Kind == Metric::cosine) {
      query = hn::Mul(query, hn::Set(floats, queries.meta[q].factor));
    }
#pragma GCC unroll 4
    for (std::uint32_t r = 0; r < score_rows; ++r) {
      if constexpr (Kind == Metric::dot) {
        sums[q][r] = hn::MulAdd(query, rows[r], sums[q][r]);
      } else {
        const Floats difference = hn::Sub(query, rows[r]);
        sums[q][r] = hn::MulAdd(difference, difference, sums[q][r]);
      }
    }
  }
}

/// Adds the sum of each pair to `totals[query][row]`.
template <Metric Kind, bool Half, std::uint32_t Count>
HWY_NOINLINE void sum_tile(const TableView& table, const ScoreTile& tile, const ScoreTile& ahead,
                           const PackedQueries& queries, double* totals) {
  constexpr std::uint32_t carry = terms_per_carry * lanes;
  for (std::uint32_t start = 0; start < table.dim; start += carry) {
    Sums<Count> sums;
#pragma GCC unroll 16
    for (std::uint32_t i = 0; i < Count * score_rows; ++i) {
      sums[i / score_rows][i % score_rows] = hn::Zero(floats);
    }
    const std::uint32_t end = std::min(table.dim, start + carry);
    std::size_t at = start;
    for (; at + lanes <= end; at += lanes) {
      add_terms<Kind, Half, false, Count>(table, tile, ahead, queries, at, sums);
    }
    if (at < end) add_terms<Kind, Half, true, Count>(table, tile, ahead, queries, at, sums);
#pragma GCC unroll 16
    for (std::uint32_t i = 0; i < Count * score_rows; ++i) {
      totals[i] += total(sums[i / score_rows][i % score_rows]);
    }
  }
}

HWY_NOINLINE float value_beyond_float(const TableView& table, const float* query,
                                      const std::byte* vector) {
  const auto element = [&](std::uint32_t i) {
    if (!table.half) return reinterpret_cast<const float*>(vector)[i];
    return fp16_ieee_to_fp32_value(reinterpret_cast<const std::uint16_t*>(vector)[i]);
  };
  return value_in_double(table.metric, query, element, table.dim);
}

template <Metric Kind, bool Half>
void score_as(const TableView& table, RowRange range, const PackedQueries& queries, float* values,
              std::size_t stride) {
  static constexpr std::array by_count{&sum_tile<Kind, Half, 1>, &sum_tile<Kind, Half, 2>,
                                       &sum_tile<Kind, Half, 3>, &sum_tile<Kind, Half, 4>};
  std::array<ScoreTile, 2> tiles;
  tiles[0].locate(table, range.rows, range.begin);
  for (std::uint32_t first = range.begin, turn = 0; first < range.end; first += score_rows) {
    const ScoreTile& tile = tiles[turn];
    ScoreTile& ahead = tiles[turn ^= 1];
    ahead.locate(table, range.rows, first + score_rows);
    const std::uint32_t real_rows = std::min(score_rows, range.end - first);

    for (std::uint32_t start = 0; start < queries.count; start += score_queries) {
      const auto some = queries.slice(table, start, std::min(score_queries, queries.count - start));
      std::array<double, std::size_t{score_queries} * score_rows> totals{};
      by_count[some.count - 1](table, tile, ahead, some, totals.data());
      for (std::uint32_t q = 0; q < some.count; ++q) {
        float* out = values + (start + q) * stride + (first - range.begin);
        for (std::uint32_t r = 0; r < real_rows; ++r) {
          const auto sum = static_cast<float>(totals[q * score_rows + r]);
          out[r] = sum_is_reliable(Kind, sum, some.meta[q].factor, tile.factors[r])
                       ? value_of_sum(Kind, sum)
                       : value_beyond_float(table, some.slice(table, q, 1).values, tile.vectors[r]);
        }
      }
    }
  }
}

void score(const TableView& table, RowRange range, const PackedQueries& queries, float* values,
           std::size_t stride) {
  static constexpr std::array by_kind{
      std::array{&score_as<Metric::l2, false>, &score_as<Metric::l2, true>},
      std::array{&score_as<Metric::cosine, false>, &score_as<Metric::cosine, true>},
      std::array{&score_as<Metric::dot, false>, &score_as<Metric::dot, true>}};
  by_kind[static_cast<int>(table.metric)][table.half ? 1 : 0](table, range, queries, values,
                                                              stride);
}
