// Running sums and products, in an order that depends only on the shape.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

/// A thread or a warp takes each of the items [outer, parts, inner], which is `segment` elements of
/// a line. It writes their running values, or just the last. `carries`, unless null, has the
/// running value at the end of each item.
template <class Fold, int Lanes, bool OnlyLast, class T>
ROOST_SCALAR void scan(const T* in, T* out, const T* carries, int64 items, int64 length,
                       int64 inner, int64 parts, int64 segment) {
  constexpr int slots = 4;
  const int64 item = thread_number() / Lanes;
  if (item >= items) return;
  const int lane = threadIdx.x % Lanes;
  int64 line = item;
  const int64 column = take(line, inner);
  const int64 part = take(line, parts);
  const int64 origin = line * length * inner + column;
  const int64 end = min(length, (part + 1) * segment);

  T carry = carries != nullptr && part > 0 ? carries[item - inner] : Fold::identity();
  for (int64 first = part * segment; first < end; first += slots * Lanes) {
    T values[slots];
    EACH(k, slots) {
      const int64 at = first + k * Lanes + lane;
      values[k] = at < end ? in[origin + at * inner] : Fold::identity();
    }
    EACH(k, slots) {
      T value = values[k];
      EACH(level, Lanes > 1 ? 5 : 0) {
        const T before = __shfl_up_sync(all_lanes, value, 1 << level);
        if (lane >= 1 << level) value = Fold::apply(before, value);
      }
      value = Fold::apply(carry, value);
      carry = Lanes > 1 ? __shfl_sync(all_lanes, value, Lanes - 1) : value;
      const int64 at = first + k * Lanes + lane;
      if (!OnlyLast && at < end) out[origin + at * inner] = value;
    }
  }
  if (OnlyLast && lane == 0) out[item] = carry;
}

}  // namespace roost::scalar::gpu
