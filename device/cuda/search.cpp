// Plans a search on a GPU and queues its stages.
//
// A small search keeps the bounds of every pair. A large one first scans a sample for a cutoff, and
// then lists only the pairs within it. Queries whose lists overflow get longer ones, and failing
// that are scored against every row.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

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
      staged = carver.take<float>(asked.on_device ? 0 : count * value_stride(table));
      ranking.best = carver.take<Hit>(count * goal.k);
      ranking.outcomes = carver.take<Outcome>(count);
    });
    const std::size_t stride = value_stride(table) * sizeof(float);
    const std::size_t row_bytes = table.dim * sizeof(float);
    if (!asked.on_device) {
      copy_padded(staged, stride, asked.values, row_bytes, count);
    } else {
      // They are packed where they lie.
      staged = queries.values;
      if (stride > row_bytes) check(cudaMemsetAsync(staged, 0, count * stride, context.stream()));
      check(cudaMemcpy2DAsync(staged, stride, asked.values, row_bytes, row_bytes, count,
                              cudaMemcpyDeviceToDevice, context.stream()));
    }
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

/// The fused scan keeps 128 queries in the L1 cache. Where they outgrow it, cuBLAS's tiling pays
/// for writing the products out.
bool is_large_product(const TableView& table, unsigned queries) {
  return table.code_bytes >= 2048 && queries >= 256;
}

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
  // A sample of m rows lets through about k rows / m, times what the bounds add, which grows with
  // the width. The sample lies in the same lists, so they need this many places to hold either.
  const double spread = std::clamp(table.dim / 24.0, 16.0, 256.0);
  const auto balanced =
      static_cast<std::size_t>(std::sqrt(spread * static_cast<double>(rows * (k + 4))));
  const std::size_t least = std::min(balanced, rows / 4);
  constexpr std::size_t place_bytes = 2 * sizeof(float) + sizeof(Slot) + sizeof(Hit) / 2;
  queries = queries_that_fit(table, queries, k, least * place_bytes);
  const std::size_t capacity =
      std::max(least, std::min(rows / 8, scratch_bytes / place_bytes / queries));
  const std::size_t sample = std::min(least * 3 / 2, capacity);
  return {queries, static_cast<unsigned>(round_up(capacity, tile_rows)),
          static_cast<unsigned>(capacity / 2), static_cast<unsigned>(ceil_div(rows, sample))};
}

/// A search, some of whose queries have no answer yet.
struct Attempt {
  Context& context;
  const TableView& table;
  RowSet rows;
  Queries all;
  SearchGoal goal;
  Found& found;
  std::vector<float> gathered;
  Buffer gathered_on_device;

  /// The queries at `places`, which rise, side by side.
  Queries queries_at(std::span<const unsigned> places) {
    const auto count = static_cast<unsigned>(places.size());
    if (places.back() + 1 == count) return {all.values, count, all.on_device};
    if (all.on_device) {
      gathered_on_device = context.pool().allocate<float>(places.size() * table.dim);
      float* next = gathered_on_device.data<float>();
      for (const std::size_t place : places) {
        check(cudaMemcpyAsync(next, all.values + place * table.dim, table.dim * sizeof(float),
                              cudaMemcpyDeviceToDevice, context.stream()));
        next += table.dim;
      }
      return {gathered_on_device.data<float>(), count, true};
    }
    gathered.clear();
    for (const std::size_t place : places) {
      gathered.insert(gathered.end(), all.values + place * table.dim,
                      all.values + (place + 1) * table.dim);
    }
    return {gathered.data(), count};
  }
};

/// Adds the queries that overflow to `left`.
void search_bounded(Attempt& attempt, std::span<const unsigned> places, const Plan& plan,
                    std::vector<unsigned>& left) {
  Context& context = attempt.context;
  const TableView& table = attempt.table;
  const RowSet rows = attempt.rows;
  const SearchGoal goal = attempt.goal;
  const Queries queries = attempt.queries_at(places);
  const bool use_cublas = is_large_product(table, queries.count);
  const auto scan_tiles = use_cublas ? product_scan : scan;
  const Flight flight(context, table, queries, goal, plan.hit_capacity, use_cublas);
  const std::size_t size = std::size_t{queries.count} * plan.list_capacity;
  BoundLists lists{};
  const Buffer scratch = carve(context.pool(), [&](Carver& carver) {
    lists = {carver.take<float>(size), carver.take<float>(size),
             plan.sample_stride > 0 ? carver.take<Slot>(size) : nullptr, plan.list_capacity};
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

  for (unsigned query = 0; query < queries.count; ++query) {
    if (!flight.deliver(query, places[query], attempt.found)) left.push_back(places[query]);
  }
}

void search_plain(Attempt& attempt, std::span<const unsigned> places) {
  Context& context = attempt.context;
  const TableView& table = attempt.table;
  const RowSet rows = attempt.rows;
  const unsigned k = attempt.goal.k;
  const unsigned slices = std::clamp(rows.count / std::max(8 * k, 8192U), 1U, 128U);
  const std::size_t bytes = rows.count * sizeof(float) + (slices + 1) * sizeof(Hit) * k;
  while (!places.empty()) {
    const unsigned count = queries_that_fit(table, places.size(), k, bytes);
    const Flight flight(context, table, attempt.queries_at(places.first(count)), attempt.goal,
                        slices * k, false);
    const Buffer matrix = context.pool().allocate<float>(std::size_t{count} * rows.count);
    score_all(context, table, rows, flight.queries, matrix.data<float>());
    rank_all(context, table, rows, flight.queries, matrix.data<float>(), flight.ranking);
    context.wait();
    for (unsigned query = 0; query < count; ++query)
      flight.deliver(query, places[query], attempt.found);
    places = places.subspan(count);
  }
}

}  // namespace

void search(Context& context, const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
            Found& found) {
  const Plan plan = plan_search(table, rows.count, queries.count, goal.k);
  found.hits.resize(std::size_t{plan.queries} * goal.k);
  found.counts.resize(plan.queries);
  found.scored = 0;
  Attempt attempt{context, table, rows, queries, goal, found};
  std::vector<unsigned> places(plan.queries);
  std::iota(places.begin(), places.end(), 0);
  std::vector<unsigned> left;
  search_bounded(attempt, places, plan, left);

  // Fewer queries get longer lists, and another scan is far cheaper than scoring every row.
  const Plan roomy = plan_search(table, rows.count, 16, goal.k);
  if (roomy.list_capacity >= 2 * plan.list_capacity) {
    places = std::exchange(left, {});
    for (std::size_t first = 0; first < places.size(); first += roomy.queries) {
      const std::size_t count = std::min<std::size_t>(roomy.queries, places.size() - first);
      search_bounded(attempt, std::span(places).subspan(first, count), roomy, left);
    }
  }
  search_plain(attempt, left);
}

void distances(Context& context, const TableView& table, RowSet rows, Queries queries,
               float* matrix) {
  const std::size_t line_bytes = rows.count * sizeof(float);
  for (std::size_t done = 0, count = 0; done < queries.count; done += count) {
    const BufferPool& pool = context.pool();
    const std::size_t room = pool.available_bytes() / 4 / line_bytes;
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
