// Exact values from the stored vectors. Part of kernels.cpp.
//
// A pair has its own accumulator and the same steps in a tile of any shape, so its bits do not
// depend on what it is scored with.

constexpr std::uint32_t score_queries = std::min(lanes, 4U);
constexpr std::uint32_t score_rows = lanes / score_queries;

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

/// An accumulator for each pair, query after query.
using Sums = std::array<Floats, lanes>;

/// Lane `i` gets the total of `sums[i]`. Neighbouring lanes are added first, wherever they lie.
template <std::uint32_t Used>
HWY_INLINE Floats totals(Sums& sums) {
  std::uint32_t used = Used;
#pragma GCC unroll 4
  for (std::uint32_t stage = 1; stage < lanes; stage *= 2) {
    used = ceil_div(used, 2);
#pragma GCC unroll 8
    for (std::size_t i = 0; 2 * i < lanes; ++i) {
      if (i >= used) break;
      const auto dealt = deal(floats, sums[2 * i], sums[2 * i + 1]);
      sums[i] = hn::Add(dealt[0], dealt[1]);
    }
  }
  return sums[0];
}

template <Metric Kind, bool Half, bool Tail, std::uint32_t Count>
HWY_INLINE void add_terms(const TableView& table, const ScoreTile& tile, const ScoreTile& ahead,
                          const PackedQueries& queries, std::size_t at, Sums& sums) {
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
        sums[q * score_rows + r] = hn::MulAdd(query, rows[r], sums[q * score_rows + r]);
      } else {
        const Floats difference = hn::Sub(query, rows[r]);
        sums[q * score_rows + r] = hn::MulAdd(difference, difference, sums[q * score_rows + r]);
      }
    }
  }
}

/// Writes the sums of a tile to `out[query * stride + row]`, for its first `rows`.
template <Metric Kind, bool Half, std::uint32_t Count>
HWY_NOINLINE void sum_tile(const TableView& table, const ScoreTile& tile, const ScoreTile& ahead,
                           const PackedQueries& queries, std::uint32_t rows, float* out,
                           std::size_t stride) {
  constexpr std::uint32_t carry = terms_per_carry * lanes;
  Floats sum = hn::Zero(floats);
  Floats excess = sum;
  for (std::uint32_t start = 0; start < table.dim; start += carry) {
    Sums sums;
#pragma GCC unroll 16
    for (std::uint32_t i = 0; i < lanes; ++i) sums[i] = hn::Zero(floats);
    const std::uint32_t end = std::min(table.dim, start + carry);
    std::size_t at = start;
    for (; at + lanes <= end; at += lanes) {
      add_terms<Kind, Half, false, Count>(table, tile, ahead, queries, at, sums);
    }
    if (at < end) add_terms<Kind, Half, true, Count>(table, tile, ahead, queries, at, sums);
    // Compensated, since a wide vector has many carries.
    const Floats term = hn::Sub(totals<Count * score_rows>(sums), excess);
    const Floats next = hn::Add(sum, term);
    excess = hn::Sub(hn::Sub(next, sum), term);
    sum = next;
  }
  alignas(64) std::array<float, lanes> pairs;
  hn::Store(sum, floats, pairs.data());
  for (std::size_t q = 0; q < Count; ++q) {
    if (rows == score_rows) {
      std::memcpy(out + q * stride, &pairs[q * score_rows], score_rows * sizeof(float));
    } else {
      std::copy_n(&pairs[q * score_rows], std::min(rows, score_rows), out + q * stride);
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

/// Turns one query's sums into values.
template <Metric Kind>
HWY_INLINE void finish_sums(const TableView& table, RowRange range, const PackedQueries& query,
                            float* values) {
  const std::size_t count = range.end - range.begin;
  int doubtful = 0;
  for (std::size_t i = 0; i < count; ++i)
    doubtful |= sum_is_reliable(Kind, values[i], 0, 0) ? 0 : 1;
  if (doubtful == 0) {
    for (std::size_t i = 0; i < count; ++i) values[i] = value_of_sum(Kind, values[i]);
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Slot slot = range.rows[range.begin + i];
    values[i] = sum_is_reliable(Kind, values[i], query.meta->factor, table.factor(slot))
                    ? value_of_sum(Kind, values[i])
                    : value_beyond_float(table, query.values, table.vector(slot));
  }
}

template <Metric Kind, bool Half, std::uint32_t... Index>
constexpr auto summers(std::integer_sequence<std::uint32_t, Index...> /*counts*/) {
  return std::array{&sum_tile<Kind, Half, Index + 1>...};
}

template <Metric Kind, bool Half>
void score_as(const TableView& table, RowRange range, const PackedQueries& queries, float* values,
              std::size_t stride) {
  static constexpr auto by_count =
      summers<Kind, Half>(std::make_integer_sequence<std::uint32_t, score_queries>());
  std::array<ScoreTile, 2> tiles;
  tiles[0].locate(table, range.rows, range.begin);
  for (std::uint32_t first = range.begin, turn = 0; first < range.end; first += score_rows) {
    const ScoreTile& tile = tiles[turn];
    ScoreTile& ahead = tiles[turn ^= 1];
    ahead.locate(table, range.rows, first + score_rows);
    for (std::uint32_t start = 0; start < queries.count; start += score_queries) {
      const auto some = queries.slice(table, start, std::min(score_queries, queries.count - start));
      by_count[some.count - 1](table, tile, ahead, some, std::min(score_rows, range.end - first),
                               values + start * stride + (first - range.begin), stride);
    }
  }
  for (std::uint32_t q = 0; q < queries.count; ++q) {
    finish_sums<Kind>(table, range, queries.slice(table, q, 1), values + q * stride);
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
