// Seeded data, and float64 loops to judge Roost's answers by.
#include "tests/support/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace roost::test {
namespace {

struct Expected {
  double value;
  double tolerance;
};

Expected expect(Metric metric, std::span<const float> query, std::span<const float> row) {
  double qq = 0;
  double xx = 0;
  double qx = 0;
  double apart = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const double q = query[i];
    const double x = row[i];
    qq += q * q;
    xx += x * x;
    qx += q * x;
    apart += (q - x) * (q - x);
  }
  const double lengths = std::sqrt(qq) * std::sqrt(xx);
  if (metric == Metric::l2) return {std::sqrt(apart), 1e-5 * std::sqrt(apart)};
  // Below float32's range, a product can only be as near as the smallest numbers allow.
  if (metric == Metric::dot) return {qx, 1e-5 * lengths + 1e-45 * static_cast<double>(row.size())};
  return {1 - qx / lengths, 1e-5 * (1 - qx / lengths) + 5e-7};
}

}  // namespace

Tensor make_vectors(Data kind, std::int64_t rows, std::int64_t dim, std::uint64_t seed) {
  constexpr std::int64_t patterns = 20;
  std::mt19937_64 random(dim);
  std::normal_distribution<float> normal;
  std::vector<float> pattern((patterns + 1) * dim);
  std::ranges::generate(pattern, [&] { return normal(random); });
  random.seed(seed);
  normal.reset();

  Tensor vectors(DType::float32, {rows, dim});
  float* out = vectors.values<float>().data();
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* own = &pattern[(1 + random() % patterns) * dim];
    const auto scale = static_cast<float>(std::pow(10.0, static_cast<double>(random() % 71) - 35));
    const float left = 1 - static_cast<float>(row) / static_cast<float>(rows);
    const auto element = [&](std::int64_t i) -> float {
      switch (kind) {
        case Data::gaussian: return normal(random);
        case Data::embeddings:
          return 3 * pattern[i] + own[i] + normal(random) * (i % 97 == 0 ? 10.0F : 0.5F);
        case Data::far_away: return 1000 * pattern[i] + 0.01F * normal(random);
        case Data::all_equal: return pattern[i];
        case Data::duplicates: return own[i];
        case Data::grid: return static_cast<float>(1 + random() % 3);
        case Data::any_scale: return scale * normal(random);
        default: return pattern[i] + left * (10 + 0.01F * normal(random));
      }
    };
    for (std::int64_t i = 0; i < dim; ++i) *out++ = element(i);
  }
  return vectors;
}

Tensor id_range(std::int64_t first, std::int64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

Tensor shuffled_ids(std::int64_t count, std::uint64_t seed) {
  Tensor ids = id_range(-count / 3, count);
  for (std::int64_t& id : ids.values<std::int64_t>()) id *= 1'000'000'007;
  std::ranges::shuffle(ids.values<std::int64_t>(), std::mt19937_64(seed));
  return ids;
}

void add_rows(Gallery& gallery, const Tensor& ids, const Tensor& vectors, DType dtype) {
  const Tensor stored = vectors.as(dtype).as(DType::float32);
  const float* row = stored.values<float>().data();
  for (const std::int64_t id : ids.values<std::int64_t>()) {
    gallery[id].assign(row, row + vectors.shape()[1]);
    row += vectors.shape()[1];
  }
}

std::string judge_distances(Metric metric, const Gallery& gallery, const Tensor& queries,
                            const DistanceMatrix& all) {
  const std::int64_t count = queries.shape()[0];
  const std::int64_t dim = queries.shape()[1];
  if (all.matrix.shape() != Shape{count, std::ssize(gallery)} || all.ids.size() != gallery.size()) {
    return fmt::format("shape {} for {} rows", to_string(all.matrix.shape()), gallery.size());
  }
  std::size_t position = 0;
  for (const auto& [id, row] : gallery) {
    if (all.ids.values<std::int64_t>()[position] != id) return fmt::format("id {} is missing", id);
    for (std::int64_t q = 0; q < count; ++q) {
      const auto [value, tolerance] = expect(metric, queries.values<float>().subspan(q * dim), row);
      const float given = all.matrix.values<float>()[q * gallery.size() + position];
      if (given != static_cast<float>(value) && !(std::abs(given - value) <= tolerance)) {
        return fmt::format("query {}, id {}: {} instead of {}", q, id, given, value);
      }
    }
    ++position;
  }
  return "";
}

std::string judge_hits(Metric metric, const DistanceMatrix& all, const SearchOptions& options,
                       const Hits& hits) {
  if (std::ssize(hits) != all.matrix.shape()[0]) return fmt::format("{} queries", hits.size());
  const float sign = metric == Metric::dot ? -1 : 1;
  const auto ids = all.ids.values<std::int64_t>();
  for (std::size_t q = 0; q < hits.size(); ++q) {
    std::vector<std::pair<float, std::int64_t>> ranked;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const float key = sign * all.matrix.values<float>()[q * ids.size() + i];
      if (!options.radius || key <= sign * static_cast<float>(*options.radius)) {
        ranked.emplace_back(key, ids[i]);
      }
    }
    const std::size_t count = std::min<std::size_t>(options.k, ranked.size());
    std::ranges::partial_sort(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(count));
    if (hits.ids(q).size() != count) {
      return fmt::format("query {}: {} hits instead of {}", q, hits.ids(q).size(), count);
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (std::pair(sign * hits.distances(q)[i], hits.ids(q)[i]) != ranked[i]) {
        return fmt::format("query {}, hit {}: id {} at {} instead of id {} at {}", q, i,
                           hits.ids(q)[i], hits.distances(q)[i], ranked[i].second,
                           sign * ranked[i].first);
      }
    }
  }
  return "";
}

bool same_bytes(const Tensor& left, const Tensor& right) {
  return left.dtype() == right.dtype() && left.shape() == right.shape() &&
         std::equal(left.data(), left.data() + left.bytes(), right.data());
}

}  // namespace roost::test
