// How both scans find their rows and list their bounds.
#pragma once

#include "device/cuda/stages.hpp"
#include "device/cuda/warp.cuh"

namespace roost::cuda {

/// The position among `tiles.rows` of the `index`-th row scanned. The last tile may run past them.
__device__ inline unsigned position_of(const Tiles& tiles, unsigned index) {
  return index / tile_rows * tile_rows * tiles.stride + index % tile_rows;
}

__device__ inline Slot slot_of(const Tiles& tiles, unsigned index) {
  return tiles.rows[min(position_of(tiles, index), tiles.rows.count - 1)];
}

__device__ inline void store_bound(const BoundLists& lists, unsigned query, unsigned index,
                                   Bound bound) {
  const std::size_t at = std::size_t{query} * lists.capacity + index;
  lists.lower[at] = bound.lower;
  lists.upper[at] = bound.upper;
}

__device__ inline void append(const BoundLists& lists, QueryState* states, unsigned query,
                              Slot slot, Bound bound) {
  const unsigned index = atomicAdd(&states[query].listed, 1);
  if (index >= lists.capacity) return;
  store_bound(lists, query, index, bound);
  lists.slots[std::size_t{query} * lists.capacity + index] = slot;
}

}  // namespace roost::cuda
