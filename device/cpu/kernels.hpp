// The CPU's vector loops, compiled for each instruction set and chosen at run time.
#pragma once

#include "device/bounds.hpp"
#include "device/filter.hpp"

namespace roost::cpu {

/// Rows of vectors, codes and scratch are padded with zeros to a multiple of this many elements.
inline constexpr std::uint32_t padding = 64;

/// The most rows that a scan holds transposed.
inline constexpr std::uint32_t panel_rows = 32;

inline std::size_t padded_width(const TableView& table) {
  return round_up(table.dim, padding);
}

/// Queries as the kernels want them, each array `padded_width` apart.
struct PackedQueries {
  float* values;
  std::int8_t* codes;
  std::int32_t* corrections;  ///< Takes out of a product what the bias of the rows' codes adds.
  QueryMeta* meta;
  std::uint32_t count;

  [[nodiscard]] PackedQueries slice(const TableView& table, std::uint32_t first,
                                    std::uint32_t size) const {
    const std::size_t start = first * padded_width(table);
    return {values + start, codes + start, corrections + first, meta + first, size};
  }
};

/// Positions `begin` to `end` of a set of rows. The rows after them are worth prefetching.
struct RowRange {
  RowSet rows;
  std::uint32_t begin;
  std::uint32_t end;
};

/// Takes the pairs that a scan cannot rule out. It may lower their query's cutoff.
class ScanSink {
 public:
  virtual ~ScanSink() = default;
  virtual void offer(std::uint32_t query, Slot slot, Bound bound) = 0;
};

struct Kernels {
  const char* name;

  /// Sets a row's codes, meta and factor from its vector. `scratch` holds `padded_width` floats.
  void (*pack_row)(const TableView& table, Slot slot, float* scratch);
  /// Fills in the rest of one query from its values.
  void (*pack_query)(const TableView& table, const PackedQueries& query, float* scratch);

  /// Offers every pair whose lower bound is within its query's cutoff. The range begins at a
  /// multiple of `panel_rows`, and `panel` holds that many times `padded_width` bytes.
  void (*scan)(const TableView& table, RowRange range, const PackedQueries& queries,
               const float* cutoffs, std::uint8_t* panel, ScanSink& sink);

  /// Writes the exact value of each pair to `values[query * stride + position - range.begin]`.
  void (*score)(const TableView& table, RowRange range, const PackedQueries& queries, float* values,
                std::size_t stride);

  /// A bit for each of 64 cells that lies from `low` to `low + span`.
  std::uint64_t (*in_range)(const Cell* cells, Cell low, Cell span);
};

/// The best that this processor runs.
Kernels best_kernels();

}  // namespace roost::cpu
