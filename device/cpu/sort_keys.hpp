// Sorts unsigned integers of up to 128 bits.
#pragma once

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

namespace roost::cpu {

template <class T>
void sort_keys(T* values, std::size_t count) {
  // The vector sort begins with a system call for a random seed.
  if (count < 64) return std::sort(values, values + count);
  thread_local const hwy::Sorter sorter;
  using Key = std::conditional_t<sizeof(T) == 16, hwy::uint128_t, T>;
  sorter(reinterpret_cast<Key*>(values), count, hwy::SortAscending());
}

}  // namespace roost::cpu
