// Sorting and selection: bitonic networks in shared memory, and merges of what they leave.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

/// No two places of a row are equal, so that any network sorts stably.
template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  uint32 place;

  static ROOST_SCALAR Entry padding() { return {~Key(0), ~0U}; }
  ROOST_SCALAR bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }
};

/// From the bits of an `S`.
template <class S, class Key>
ROOST_SCALAR Entry<Key> entry_of(Key bits, int64 place, bool descending) {
  constexpr Key sign = Key(1) << (8 * sizeof(Key) - 1);
  Key key = is_same<S, uint64> ? bits : bits ^ sign;
  if constexpr (is_float<S>) {
    constexpr auto infinity = Key(sizeof(Key) == 4 ? 0x7f800000ULL : 0x7ff0000000000000ULL);
    const Key size = bits & ~sign;
    key = size > infinity ? ~Key(0) : bits & sign ? sign - size : sign + size;
  }
  return {descending ? ~key : key, uint32(place)};
}

template <class S, class Key>
ROOST_SCALAR Entry<Key> entry_of(Entry<Key> entry, int64, bool) {
  return entry;
}

template <class Key>
ROOST_SCALAR void put(Entry<Key>& to, Entry<Key> entry) {
  to = entry;
}

template <class Key>
ROOST_SCALAR void put(int64& to, Entry<Key> entry) {
  to = entry.place;
}

/// One layer of a network, over `runs` of 2^`run_bits` entries that start 2^`gap_bits` apart. It
/// orders the pairs whose positions differ by `flip`, of which `bit` is the highest.
template <class Key>
ROOST_SCALAR void order_pairs(Entry<Key>* tile, int runs, int run_bits, int gap_bits, int bit,
                              int flip) {
  for (int pair = threadIdx.x; pair < runs << (run_bits - 1); pair += blockDim.x) {
    const int packed = 2 * pair - (pair & (bit - 1));
    const int low = (packed >> run_bits << gap_bits) + (packed & ((1 << run_bits) - 1));
    const Entry<Key> first = tile[low];
    const Entry<Key> second = tile[low ^ flip];
    if (second < first) {
      tile[low] = second;
      tile[low ^ flip] = first;
    }
  }
  __syncthreads();
}

/// Leaves the best 2^`run_bits` of each 2^`span_bits` entries at their start, in order.
template <class Key>
ROOST_SCALAR void select_runs(Entry<Key>* tile, int count, int span_bits, int run_bits) {
  const int run = 1 << run_bits;
  for (int half = 1; half < run; half *= 2) {
    for (int bit = half; bit > 0; bit /= 2) {
      const int flip = bit == half ? 2 * half - 1 : bit;
      order_pairs(tile, count >> run_bits, run_bits, run_bits, bit, flip);
    }
  }
  // The lesser of one run and the next one backwards are the best of both, and rise, then fall.
  for (int gap_bits = run_bits + 1; gap_bits <= span_bits; ++gap_bits) {
    const int runs = count >> gap_bits;
    for (int i = threadIdx.x; i < runs << run_bits; i += blockDim.x) {
      const int own = (i >> run_bits << gap_bits) + (i & (run - 1));
      const Entry<Key> rival = tile[(own ^ (run - 1)) + (1 << (gap_bits - 1))];
      if (rival < tile[own]) tile[own] = rival;
    }
    __syncthreads();
    for (int bit = run / 2; bit > 0; bit /= 2)
      order_pairs(tile, runs, run_bits, gap_bits, bit, bit);
  }
}

/// Cuts each row into `per_row` spans, and writes the first `kept` of each. A block takes one span
/// of a long row, or as many short rows as fit its tile.
template <class S, class Key, int Tile, class In, class Out>
ROOST_SCALAR void sort_tiles(const In* in, Out* out, int64 length, int64 per_row, int64 all_spans,
                             int span_bits, int run_bits, int kept, bool descending) {
  __shared__ Entry<Key> tile[Tile];
  const int64 first_span = int64(blockIdx.x) * (Tile >> span_bits);
  const auto spans = int(min<int64>(Tile >> span_bits, all_spans - first_span));
  int64 first_row = first_span;
  const int64 start = take(first_row, per_row) << span_bits;
  for (int i = threadIdx.x; i < spans << span_bits; i += blockDim.x) {
    const int64 place = start + (i & ((1 << span_bits) - 1));
    const In* row = in + (first_row + (i >> span_bits)) * length;
    tile[i] = place < length ? entry_of<S>(row[place], place, descending) : Entry<Key>::padding();
  }
  __syncthreads();
  select_runs(tile, spans << span_bits, span_bits, run_bits);
  for (int i = threadIdx.x; i < spans * kept; i += blockDim.x) {
    put(out[first_span * kept + i], tile[(i / kept << span_bits) + i % kept]);
  }
}

/// Joins the `runs` of each row in pairs, and writes the first `kept` of each pair. A thread places
/// one entry, by its rank in the other run. A last run without a partner is paired with padding.
template <class Key, class Out>
ROOST_SCALAR void merge_runs(const Entry<Key>* in, Out* out, int64 items, int64 runs, int64 size,
                             int64 kept) {
  int64 row = thread_number();
  if (row >= items) return;
  const int64 pairs = (runs + 1) / 2;
  const int64 at = take(row, size);
  const int64 run = take(row, 2 * pairs);
  const Entry<Key> own = run < runs ? in[(row * runs + run) * size + at] : Entry<Key>::padding();
  int64 low = 0;
  int64 high = (run ^ 1) < runs ? size : 0;
  while (low < high) {
    const int64 middle = (low + high) / 2;
    const Entry<Key> other = in[(row * runs + (run ^ 1)) * size + middle];
    if (run % 2 == 0 ? other < own : !(own < other)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (at + low < kept) put(out[(row * pairs + run / 2) * kept + at + low], own);
}

}  // namespace roost::scalar::gpu
