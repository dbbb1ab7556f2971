// Seeded data, and float64 loops to judge Roost's answers by.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "roost/client.hpp"

namespace roost::test {

enum class Data : std::uint8_t {
  gaussian,
  embeddings,  ///< A shared mean, clusters and a few loud coordinates.
  far_away,    ///< Tiny differences a long way from the origin.
  all_equal,
  duplicates,  ///< A few distinct rows, repeated.
  grid,        ///< Small integers, so that distances tie.
  any_scale,   ///< Rows from 1e-35 to 1e35 long.
  drifting,    ///< Each row nearer the last query than the one before.
};

/// float32 [rows, dim]. The kind's structure depends on `dim` alone, and the rest on `seed`.
Tensor make_vectors(Data kind, std::int64_t rows, std::int64_t dim, std::uint64_t seed);

/// `count` ids from `first`.
Tensor id_range(std::int64_t first, std::int64_t count);

/// Distinct ids of both signs, in no order.
Tensor shuffled_ids(std::int64_t count, std::uint64_t seed);

/// Rows by id, as the table's type holds them.
using Gallery = std::map<std::int64_t, std::vector<float>>;

void add_rows(Gallery& gallery, const Tensor& ids, const Tensor& vectors, DType dtype);

/// What is wrong with the matrix, or nothing: it must have the gallery's rows, by id, and each
/// value must be as close to a float64 loop's as is promised.
std::string judge_distances(Metric metric, const Gallery& gallery, const Tensor& queries,
                            const DistanceMatrix& all);

/// What is wrong with the hits, or nothing: they must be exactly the best of `all`, bit for bit.
std::string judge_hits(Metric metric, const DistanceMatrix& all, const SearchOptions& options,
                       const Hits& hits);

bool same_bytes(const Tensor& left, const Tensor& right);

template <class T = std::int64_t>
std::vector<T> as_vector(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

using Ids = std::vector<std::int64_t>;

}  // namespace roost::test
