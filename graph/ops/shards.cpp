// The operators that graph/shards.hpp writes for a gather or a product over a split tensor.
//
// ShardRoute (indices) -> places, then the indices for each shard. `rows`: of each; `row_bytes`.
// ShardPick (places, what each shard gathered...) -> the gather of the whole. `axis`.
// ShardProduct (a, b) -> a part of the product. The factor at `side` is a shard along `axis`.
// ShardJoin (Gemm's C?, parts...) -> their sum, of type `to`; or their concatenation along what
// became of `axis` of a factor of `rank`.
#include "graph/ops/shards.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/common.hpp"
#include "graph/ops/products.hpp"
#include "graph/ops/sparse.hpp"
#include "roost/limits.hpp"

namespace roost::graph::ops {
namespace {

/// Below this, moving rows for nothing costs less than sorting the indices and breaking the run.
constexpr double worthwhile_bytes = 256 << 10;

/// Each shard's first row, and then the total.
Ints find_edges(const Ints& rows) {
  if (rows.empty() || std::ssize(rows) > Limits::tensor_shards) {
    invalid("there must be 1 to {} shards", Limits::tensor_shards);
  }
  Ints edges{0};
  for (const std::int64_t count : rows) {
    if (count < 1) invalid("a shard cannot have {} rows", count);
    edges.push_back(plus(edges.back(), count));
  }
  return edges;
}

/// Every shard gathers a row for every index, and the places say whose counts: as uint8, which is
/// how ShardPick knows this form. No index affects another, so requests can share a batch.
Vals route_to_all(Val indices, const Ints& edges) {
  Vals routes{full(indices.builder(), indices.shape(), 0, DType::uint8)};
  for (std::size_t shard = 0; shard + 1 < edges.size(); ++shard) {
    if (shard > 0) routes[0] = routes[0] + cast(indices >= edges[shard], DType::uint8);
    routes.push_back(clamp(indices, edges[shard], edges[shard + 1] - 1) - edges[shard]);
  }
  return routes;
}

/// Room for each shard's indices. It takes few values, since each needs a plan: a little more than
/// an even share, or that doubled until it is enough.
Ints find_capacities(Val counts, std::int64_t all) {
  const double share = static_cast<double>(all) / static_cast<double>(counts.size());
  std::int64_t room =
      std::min(all, static_cast<std::int64_t>(1.125 * share + 4 * std::sqrt(share)) + 1);
  Val capacities = full(counts.builder(), counts.shape(), room, DType::int64);
  for (; room < all; room *= 2)
    capacities = where(counts > room, std::min(all, 2 * room), capacities);
  return known_ints(capacities);
}

/// Each shard gathers its own rows only, and the places say where they are among all of those.
Vals route_to_owners(Val given, const Ints& edges) {
  Builder& b = given.builder();
  const Val indices = flatten(given);
  const std::int64_t all = indices.size();
  const std::int64_t shards = std::ssize(edges) - 1;
  const Val bounds = b.ints(edges);
  const Val is_below = unsqueeze(indices, 0) < unsqueeze(bounds, 1);
  // Where each shard's indices begin and end, once they are sorted by shard.
  const Val starts = flatten(sum(cast(is_below, DType::int64), {1}));
  const Ints capacities =
      find_capacities(slice(starts, 0, 1, shards) - slice(starts, 0, 0, shards), all);
  const Ints offsets = find_edges(capacities);

  const Val owners = flatten(shards - sum(cast(is_below, DType::int32), {0}));
  const Val order = argsort(owners, 0, all, false);
  const Val sorted_places = b.iota(all) + take(b.ints(offsets) - starts, take(owners, order, 0), 0);
  const Val places =
      scatter(full(b, {all, 1}, 0, DType::int64), order, unsqueeze(sorted_places, 1), std::nullopt);
  const Val own = unsqueeze(indices - take(bounds, owners, 0), 1);
  const Val lists = flatten(
      scatter(full(b, {offsets.back(), 1}, 0, DType::int64), flatten(places), own, std::nullopt));
  Vals routes{reshape(places, given.shape())};
  for (std::int64_t shard = 0; shard < shards; ++shard) {
    routes.push_back(slice(lists, 0, offsets[shard], capacities[shard]));
  }
  return routes;
}

Results route(Call& c) {
  const Ints edges = find_edges(c.need<Ints>("rows"));
  const Val indices = checked_index(c[0], edges.back());
  const double wasted_bytes = static_cast<double>(edges.size() - 2) * c.number("row_bytes", 0) *
                              static_cast<double>(indices.size());
  const bool sorts = c.b.may_break_for_speed && wasted_bytes >= worthwhile_bytes;
  return sorts ? route_to_owners(indices, edges) : route_to_all(indices, edges);
}

Vals parts_of(Call& c) {
  Vals parts{c[1]};
  for (std::size_t input = 2; input < c.inputs(); ++input) parts.push_back(c[input]);
  return parts;
}

Results pick_rows(Call& c) {
  const Vals parts = parts_of(c);
  const std::int64_t axis = bounded("axis", c.integer("axis", 0), 0);
  if (c[0].dtype() != DType::uint8) return take(concat(parts, axis), c[0], axis);
  Val rows = parts[0];
  Shape aligned = c[0].shape();
  aligned.resize(std::max<std::int64_t>(rows.rank() - axis, c[0].rank()), 1);
  const Val owners = reshape(c[0], aligned);
  for (std::int64_t shard = 1; shard < std::ssize(parts); ++shard) {
    rows = where(equal(owners, shard), parts[shard], rows);
  }
  return rows;
}

Results product_of_shard(Call& c) {
  Factors factors = c.find<std::int64_t>("transB") ? gemm_factors(c) : plain_factors(c);
  const bool is_left = !flag(c, "side");
  const auto* sparse = std::get_if<SparseVal>(&factors.a);
  if (is_left && sparse != nullptr) invalid("a shard cannot be sparse");
  Val& slot = is_left ? std::get<Val>(factors.a) : factors.b;
  const Val shard = slot;
  const int axis = shard.axis(c.need<std::int64_t>("axis"));
  const ShardRange range = shard_range(c, shard.extent(axis));

  // The product of the whole is never computed, but makes the checks and words their messages.
  Shape whole = shard.shape();
  whole[axis] = range.total;
  slot = full(c.b, whole, 0, shard.dtype());
  multiply(factors);
  slot = shard;

  const int from_end = axis - shard.rank();
  const bool is_summed = from_end == (is_left || shard.rank() == 1 ? -1 : -2);
  if (sparse != nullptr) {
    return is_summed ? sparse_product_part(*sparse, shard, range) : multiply(factors);
  }
  Val& other = is_left ? factors.b : std::get<Val>(factors.a);
  if (is_summed) {
    other = slice(other, is_left && other.rank() > 1 ? -2 : -1, range.first, range.count);
  } else if (from_end < -2 && other.rank() >= -from_end && other.extent(from_end) != 1) {
    other = slice(other, from_end, range.first, range.count);
  }
  return multiply(factors);
}

Results join_parts(Call& c) {
  const Vals parts = parts_of(c);
  if (const std::optional<DType> dtype = find_dtype(c, "to")) {
    Val total = widen(parts[0]);
    for (const Val part : std::span(parts).subspan(1)) total = total + widen(part);
    return finish_gemm(c, cast(total, *dtype), 0);
  }
  const std::int64_t axis = bounded("axis", c.need<std::int64_t>("axis"), 0);
  const std::int64_t rank = bounded("rank", c.need<std::int64_t>("rank"), 0);
  // A product with a vector has lost an axis at its end; any other may have gained some in front.
  const std::int64_t own = parts[0].rank();
  return finish_gemm(c, concat(parts, own < rank ? std::min(axis, own - 1) : axis - rank), 0);
}

constexpr auto table = std::to_array<Operator>({
    {"ShardJoin", join_parts, 1 + Limits::tensor_shards},
    {"ShardPick", pick_rows, 1 + Limits::tensor_shards},
    {"ShardProduct", product_of_shard, 2},
    {"ShardRoute", route, 1},
});

}  // namespace

ShardRange shard_range(Call& c, std::int64_t count) {
  const ShardRange range{c.need<std::int64_t>("first"), count, c.need<std::int64_t>("total")};
  if (range.first < 0 || plus(range.first, count) > range.total) {
    invalid("{} rows from {} on are not among {}", count, range.first, range.total);
  }
  return range;
}

Table shard_operators() {
  return table;
}

}  // namespace roost::graph::ops
