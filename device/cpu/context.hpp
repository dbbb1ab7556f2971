// What the operations of a CPU device work with.
#pragma once

#include <algorithm>

#include "device/cpu/kernels.hpp"
#include "device/cpu/workers.hpp"
#include "device/device.hpp"

namespace roost::cpu {

struct Context {
  BufferPool& pool;
  Workers& workers;
  Kernels kernels;
};

/// Queries, packed in a buffer of the pool.
struct QueryBlock {
  QueryBlock(const Context& context, const TableView& table, Queries queries);

  PackedQueries packed{};
  Buffer buffer;
};

// As in `Device`.
void search(const Context& context, const TableView& table, RowSet rows, Queries queries,
            SearchGoal goal, Found& found);
std::uint32_t filter(const Context& context, const TableView& table, RowSet rows,
                     const Filter& filter, Slot* passed);

/// Queries in one pass over the rows. More would not stay in a core's cache.
inline std::uint32_t queries_per_pass(const TableView& table) {
  return std::clamp<std::size_t>((std::size_t{1} << 18) / padded_width(table), 12, 256);
}

}  // namespace roost::cpu
