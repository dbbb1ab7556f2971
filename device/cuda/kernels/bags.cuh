// Weighted sums of rows of tables, for many sparse features at once.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

enum : int64 { pool_sum, pool_mean, pool_sqrtn };

template <class T>
struct Bag {
  const int64* offsets;
  const int64* ids;
  const T* weights;
  const T* table;
  T* out;
  const int64* columns;
  const int64* own_offsets;
  const int64* own_columns;
  int64 rows, table_rows, width, out_stride, site;
  int64 column_bits;   ///< 2 to this power of a warp's lanes lie side by side in a row.
  int64 strips;        ///< Warps that a row takes.
  int64 mode, prunes;  ///< Of a `kernel::Pooling`.
};

template <class T, int Count>
struct Bags {
  Bag<T> at[Count];
};

/// A warp takes a strip of one row. Where the row is narrow, its lanes share out the entries too.
template <int Vector, class T>
ROOST_SCALAR void sum_bag(const Bag<T>& bag, Faults* faults) {
  constexpr int slots = 4;
  int64 row = thread_number() / 32;
  const int64 strip = take(row, bag.strips);
  if (row >= bag.rows) return;
  const int lane = threadIdx.x % 32;
  const int columns = 1 << bag.column_bits;
  const int sharers = 32 >> bag.column_bits;
  const int64 own_column = (strip * columns + (lane & (columns - 1))) * Vector;
  const int64 column = min(own_column, bag.width - Vector);

  Checks checks;
  Pack<T, Vector> sum{};
  T total = 0;
  const int64 begin = bag.offsets[row];
  int64 end = bag.offsets[row + 1];
  if (bag.own_offsets) {
    // Past their own offsets there may be no weights to read.
    const bool is_same = bag.own_offsets[row] == begin && bag.own_offsets[row + 1] == end;
    end = checks.guard(end, is_same, bag.site + 1);
    for (int64 entry = begin + lane; entry < end; entry += 32) {
      checks.guard(entry, bag.own_columns[entry] == bag.columns[entry], bag.site + 1);
    }
  }
  for (int64 first = begin + (lane >> bag.column_bits); first < end; first += slots * sharers) {
    Pack<T, Vector> values[slots];
    T weights[slots];
    bool counts[slots];
    EACH(k, slots) {
      const int64 entry = min(first + k * sharers, end - 1);
      weights[k] = bag.weights ? bag.weights[entry] : T(1);
      const int64 given = bag.ids[entry];
      const bool is_pruned =
          bag.prunes && (given < 0 || (bag.mode != pool_sum && !(weights[k] > 0)));
      const int64 id = is_pruned ? 0 : given;
      const bool is_inside = uint64(id) < uint64(bag.table_rows);
      values[k] =
          load<Vector>(bag.table + checks.guard(id, is_inside, bag.site) * bag.width + column);
      counts[k] = is_inside && !is_pruned && first + k * sharers < end;
    }
    EACH(k, slots) {
      EACH(j, Vector) sum.at[j] += counts[k] ? weights[k] * values[k].at[j] : T(0);
      total += counts[k] ? weights[k] * (bag.mode == pool_sqrtn ? weights[k] : T(1)) : T(0);
    }
  }
  for (int distance = columns; distance < 32; distance *= 2) {
    EACH(j, Vector) sum.at[j] += __shfl_xor_sync(all_lanes, sum.at[j], distance);
    total += __shfl_xor_sync(all_lanes, total, distance);
  }
  if (bag.mode != pool_sum) {
    const T divisor = bag.mode == pool_mean ? total : sqrt(total);
    EACH(j, Vector) sum.at[j] = total == 0 ? T(0) : sum.at[j] / divisor;
  }
  if (lane < columns && own_column == column) store(bag.out + row * bag.out_stride + column, sum);
  checks.report(faults);
}

}  // namespace roost::scalar::gpu
