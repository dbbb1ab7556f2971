// Plans a search on a GPU and queues its stages.
//
// A small search keeps the bounds of every pair. A large one first scans a sample for a cutoff, and
// then lists only the pairs within it. Queries whose lists overflow are scored against every row.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "device/cuda/operations.hpp"
#include "device/cuda/stages.hpp"
#include "device/scratch.hpp"

namespace roost::cuda {
namespace {

constexpr std::size_t scratch_bytes = std::size_t{256} << 20;
constexpr std::size_t most_queries = 1024;

/// As many of `count` queries as staging holds, with their hits, and scratch of `bytes_each`.
unsigned queries_that_fit(const TableView& table, unsigned count, unsigned k,
                          std::size_t bytes_each) {
  const std::size_t staged =
      value_stride(table) * sizeof(float) + k * sizeof(Hit) + sizeof(Outcome);
  const std::size_t fit =
      std::min({most_queries, Staging::capacity_bytes / 2 / staged, scratch_bytes / bytes_each});
  // A scan pays for whole tiles of queries.
  return count <= fit ? count : std::bit_floor(std::max<std::size_t>(fit, 1));
}

/// Queries on their way through the device, with room for their hits.
struct Flight {
  Flight(Context& context, const TableView& table, Queries asked, SearchGoal goal,
         unsigned hit_capacity, bool for_cublas) {
    const std::size_t count = asked.count;
    const std::size_t padded = padded_for_scan(count);
    ranking.capacity = hit_capacity;
    ranking.k = goal.k;
    buffer = carve(context.pool(), [&](Carver& carver) {
      queries = {carver.take<float>(count * value_stride(table)),
                 carver.take<std::int8_t>(padded * code_stride(table)),
                 carver.take<QueryMeta>(padded),
                 carver.take<QueryState>(padded),
                 asked.count,
                 static_cast<unsigned>(padded),
                 for_cublas};
      ranking.hits = carver.take<Hit>(count * hit_capacity);
      ranking.spill = carver.take<Hit>(goal.k > most_hits_on_chip ? count * goal.k : 0);
    });
    float* staged = nullptr;
    (void)carve(context.staging(), [&](Carver& carver) {
      staged = carver.take<float>(count * value_stride(table));
      ranking.best = carver.take<Hit>(count * goal.k);
      ranking.outcomes = carver.take<Outcome>(count);
    });
    copy_padded(staged, value_stride(table) * sizeof(float), asked.values,
                table.dim * sizeof(float), count);
    pack_queries(context, table, staged, queries, goal.worst_key);
  }

  /// Makes the hits of one of these queries those of query `place`, unless it overflowed.
  bool deliver(unsigned query, std::size_t place, Found& found) const {
    const Outcome outcome = ranking.outcomes[query];
    if (outcome.count == Outcome::overflowed) return false;
    std::copy_n(ranking.best + std::size_t{query} * ranking.k, outcome.count,
                &found.hits[place * ranking.k]);
    found.counts[place] = outcome.count;
    found.scored += outcome.scored;
    return true;
  }

  PackedQueries queries{};
  Ranking ranking{};
  Buffer buffer;
};

struct Plan {
  unsigned queries;
  unsigned list_capacity;
  unsigned hit_capacity;
  /// 0 for dense lists, which need no sample.
  unsigned sample_stride;
};

Plan plan_search(const TableView& table, std::size_t rows, unsigned queries, std::size_t k) {
  const bool is_small = rows <= (1U << 17) && rows * queries <= (1U << 21);
  if (is_small || rows < std::max<std::size_t>(512 * k, 8192)) {
    // Past an eighth of the rows, scoring them one by one is slower than scoring them all.
    const std::size_t hits = std::min(rows, std::max(rows / 8, 8 * k + 1024));
    const std::size_t bytes = rows * 2 * sizeof(float) + (hits + k) * sizeof(Hit);
    return {queries_that_fit(table, queries, k, bytes),
            static_cast<unsigned>(round_up(rows, tile_rows)), static_cast<unsigned>(hits), 0};
  }
  // A sample of m rows lets through k rows / m, times the six or so that bounds add. It lies in the
  // same lists, so they need at least this many places to hold either with room to spare.
  const auto least = static_cast<std::size_t>(4 * std::sqrt(static_cast<double>(rows * k)));
  constexpr std::size_t place_bytes = 2 * sizeof(float) + sizeof(Slot) + sizeof(Hit) / 2;
  queries = queries_that_fit(table, queries, k, least * place_bytes);
  const std::size_t capacity =
      std::max(least, std::min(rows / 8, scratch_bytes / place_bytes / queries));
  const std::size_t sample = std::min(2 * least, capacity);
  return {queries, static_cast<unsigned>(round_up(capacity, tile_rows)),
          static_cast<unsigned>(capacity / 2), static_cast<unsigned>(ceil_div(rows, sample))};
}

/// Returns the queries that overflowed.
std::vector<unsigned> search_bounded(Context& context, const TableView& table, RowSet rows,
                                     Queries queries, SearchGoal goal, const Plan& plan,
                                     Found& found) {
  const bool use_cublas = std::getenv("X_CUBLAS") != nullptr;
  const auto scan_tiles = use_cublas ? product_scan : scan;
  const Flight flight(context, table, queries, goal, plan.hit_capacity, use_cublas);
  const std::size_t places = std::size_t{queries.count} * plan.list_capacity;
  BoundLists lists{};
  const Buffer scratch = carve(context.pool(), [&](Carver& carver) {
    lists = {carver.take<float>(places), carver.take<float>(places),
             plan.sample_stride > 0 ? carver.take<Slot>(places) : nullptr, plan.list_capacity};
  });

  if (plan.sample_stride > 0) {
    const Tiles sample{rows, rows.count / tile_rows / plan.sample_stride, plan.sample_stride};
    scan_tiles(context, table, sample, flight.queries,
               {lists.lower, lists.upper, nullptr, lists.capacity});
    cut_by_sample(context, table.metric, sample, flight.queries, lists, goal.k);
  }
  scan_tiles(context, table, {rows, ceil_div(rows.count, tile_rows), 1}, flight.queries, lists);
  finish(context, table, rows, flight.queries, lists, flight.ranking);
  context.wait();

  std::vector<unsigned> overflowed;
  for (unsigned query = 0; query < queries.count; ++query) {
    if (!flight.deliver(query, query, found)) overflowed.push_back(query);
  }
  return overflowed;
}

void search_plain(Context& context, const TableView& table, RowSet rows, Queries queries,
                  SearchGoal goal, std::span<const unsigned> places, Found& found) {
  const unsigned slices = std::clamp(rows.count / std::max(8 * goal.k, 8192U), 1U, 128U);
  const std::size_t bytes = rows.count * sizeof(float) + (slices + 1) * sizeof(Hit) * goal.k;
  std::vector<float> values;
  while (!places.empty()) {
    const unsigned count = queries_that_fit(table, places.size(), goal.k, bytes);
    values.clear();
    for (const std::size_t place : places.first(count)) {
      const float* query = queries.values + place * table.dim;
      values.insert(values.end(), query, query + table.dim);
    }
    const Flight flight(context, table, {values.data(), count}, goal, slices * goal.k, false);
    const Buffer matrix = context.pool().allocate<float>(std::size_t{count} * rows.count);
    score_all(context, table, rows, flight.queries, matrix.data<float>());
    rank_all(context, table, rows, flight.queries, matrix.data<float>(), flight.ranking);
    context.wait();
    for (unsigned query = 0; query < count; ++query) flight.deliver(query, places[query], found);
    places = places.subspan(count);
  }
}

}  // namespace

void search(Context& context, const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
            Found& found) {
  const Plan plan = plan_search(table, rows.count, queries.count, goal.k);
  queries.count = plan.queries;
  found.hits.resize(std::size_t{queries.count} * goal.k);
  found.counts.resize(queries.count);
  found.scored = 0;
  const auto overflowed = search_bounded(context, table, rows, queries, goal, plan, found);
  search_plain(context, table, rows, queries, goal, overflowed, found);
}

void distances(Context& context, const TableView& table, RowSet rows, Queries queries,
               float* matrix) {
  const std::size_t line_bytes = rows.count * sizeof(float);
  for (std::size_t done = 0, count = 0; done < queries.count; done += count) {
    const BufferPool& pool = context.pool();
    const std::size_t room = (pool.budget_bytes() - pool.used_bytes()) / 4 / line_bytes;
    count = queries_that_fit(table, std::clamp<std::size_t>(room, 1, queries.count - done), 0,
                             line_bytes);
    const Queries some{queries.values + done * table.dim, static_cast<unsigned>(count)};
    const Flight flight(context, table, some, {0, infinity}, 0, false);
    const Buffer lines = context.pool().allocate(count * line_bytes);
    score_all(context, table, rows, flight.queries, lines.data<float>());
    check(cudaMemcpyAsync(matrix + done * rows.count, lines.data(), count * line_bytes,
                          cudaMemcpyDeviceToHost, context.stream()));
    context.wait();
  }
}

}  // namespace roost::cuda
