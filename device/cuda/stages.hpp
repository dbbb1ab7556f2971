// The stages of a search on a GPU, and the memory that they share. search.cpp puts them together.
#pragma once

#include "device/bounds.hpp"
#include "device/cuda/context.hpp"

namespace roost::cuda {

/// Rows that a warp scans at a time. A sample is every so many of these tiles.
inline constexpr unsigned tile_rows = 32;

/// Counters, far enough apart that different queries' atomics do not collide.
struct alignas(128) QueryState {
  float cutoff;
  unsigned listed;  ///< May count past the list's capacity, which means that it has overflowed.
  unsigned scored;
  unsigned blocks_done;
};

/// Queries in device memory. Those from `count` to `padded_count` are zero and match nothing.
struct PackedQueries {
  float* values;  ///< `value_stride` apart.
  std::int8_t* codes;
  QueryMeta* meta;
  QueryState* states;
  unsigned count;
  unsigned padded_count;
  /// The codes are a plain matrix for cuBLAS, instead of the fragments that `scan` loads.
  bool for_cublas;
};

ROOST_PORTABLE unsigned value_stride(const TableView& table) {
  return round_up(table.dim, 4);
}

ROOST_PORTABLE unsigned code_stride(const TableView& table) {
  return round_up(table.code_bytes, 64);
}

/// Each query's bounds, `capacity` apart.
struct BoundLists {
  float* lower;
  float* upper;
  /// Without slots the lists are dense: they hold every row scanned, in order.
  Slot* slots;
  unsigned capacity;
};

/// Tiles `0, stride, 2 stride, ...` of some rows.
struct Tiles {
  RowSet rows;
  unsigned count;
  unsigned stride;
};

/// What a query came to, in staging memory.
struct Outcome {
  static constexpr unsigned overflowed = ~0U;
  unsigned count;
  unsigned scored;
};

/// Where exact hits are gathered and sorted, and where the best `k` of each query go.
struct Ranking {
  Hit* hits;  ///< `capacity` for each query.
  unsigned capacity;
  unsigned k;
  Hit* spill;  ///< `k` for each query, if they are more than `most_hits_on_chip`.
  Hit* best;
  Outcome* outcomes;
};

inline constexpr unsigned most_hits_on_chip = 2048;

/// `staged` has the values, `value_stride` apart.
void pack_queries(Context& context, const TableView& table, const float* staged,
                  const PackedQueries& queries, float worst_key);

/// The number to which `scan` needs `count` queries padded.
unsigned padded_for_scan(unsigned count);

/// Lists the bounds of every pair, or of those within their query's cutoff.
void scan(Context& context, const TableView& table, Tiles tiles, const PackedQueries& queries,
          const BoundLists& lists);
/// The same through cuBLAS.
void product_scan(Context& context, const TableView& table, Tiles tiles,
                  const PackedQueries& queries, const BoundLists& lists);

/// Lowers the cutoffs to what a sample shows, and gives up on queries whose lists would overflow.
void cut_by_sample(Context& context, Metric metric, Tiles sample, const PackedQueries& queries,
                   const BoundLists& lists, unsigned k);

/// Scores the listed rows that can still be hits, and ranks them.
void finish(Context& context, const TableView& table, RowSet rows, const PackedQueries& queries,
            const BoundLists& lists, const Ranking& ranking);

/// Writes the exact value of every pair to `matrix`, [queries, rows] in device memory.
void score_all(Context& context, const TableView& table, RowSet rows, const PackedQueries& queries,
               float* matrix);

/// Ranks such a matrix, in `ranking.capacity / ranking.k` slices.
void rank_all(Context& context, const TableView& table, RowSet rows, const PackedQueries& queries,
              const float* matrix, const Ranking& ranking);

}  // namespace roost::cuda
