// Scatters without atomics: one thread applies all updates of an element, in their order.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

/// `order` sorts the places stably. A `Fold` of void keeps the last update.
template <class Fold, class T>
ROOST_SCALAR void scatter(const int64* places, const int64* order, const T* updates, T* out,
                          int64 count, int64 width) {
  int64 rank = thread_number();
  const int64 column = take(rank, width);
  if (rank >= count) return;
  const int64 place = places[order[rank]];
  if (rank + 1 < count && places[order[rank + 1]] == place) return;
  T& element = out[place * width + column];
  if constexpr (is_same<Fold, void>) {
    element = updates[order[rank] * width + column];
  } else {
    // With the first update found in doubling steps, the loads below need not wait for each other.
    int64 first = rank;
    const auto is_ours = [&](int64 back) {
      return back <= first && places[order[first - back]] == place;
    };
    int64 step = 1;
    for (; is_ours(step); step *= 2) first -= step;
    while ((step /= 2) > 0) first -= is_ours(step) ? step : 0;
    T value = element;
#pragma unroll 8
    for (int64 i = first; i <= rank; ++i) {
      value = Fold::apply(value, updates[order[i] * width + column]);
    }
    element = value;
  }
}

}  // namespace roost::scalar::gpu
