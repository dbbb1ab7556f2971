// The exact value of every pair, a warp to each tile of eight rows and four queries.
#include "device/cuda/score.cuh"

namespace roost::cuda {
namespace {

constexpr unsigned tile_height = 8;
constexpr unsigned tile_width = warp_size / tile_height;

template <Metric Kind, bool Half>
__global__ void __launch_bounds__(4 * warp_size, 4)
    score_kernel(TableView table, RowSet rows, PackedQueries queries, float* matrix) {
  // Neighbouring warps take the same rows, which then come from memory once.
  const unsigned across = ceil_div(queries.count, tile_width);
  const std::size_t first_row = warp_index() / across * tile_height;
  const unsigned first_query = warp_index() % across * tile_width;
  if (first_row >= rows.count) return;

  // Each lane looks up the operands of its own pair, and the warp shares them.
  const unsigned row = first_row + lane() % tile_height;
  const unsigned query = first_query + lane() / tile_height;
  const Operand own_row = row_operand(table, rows[min(row, rows.count - 1)]);
  const Operand own_query = query_operand(table, queries, min(query, queries.count - 1));
  const auto from_lane = [](Operand own, unsigned source) {
    const auto address = reinterpret_cast<unsigned long long>(own.vector);
    return Operand{reinterpret_cast<const void*>(__shfl_sync(all_lanes, address, source)),
                   Kind == Metric::cosine ? __shfl_sync(all_lanes, own.factor, source) : 0};
  };
  Operand tile_rows[tile_height];
  Operand tile_queries[tile_width];
#pragma unroll
  for (unsigned r = 0; r < tile_height; ++r) tile_rows[r] = from_lane(own_row, r);
#pragma unroll
  for (unsigned q = 0; q < tile_width; ++q) tile_queries[q] = from_lane(own_query, q * tile_height);

  const float sum = sum_tile<Kind, Half>(table.dim, tile_rows, tile_queries);
  if (row >= rows.count || query >= queries.count) return;
  matrix[std::size_t{query} * rows.count + row] = value_of_pair(table, sum, own_query, own_row);
}

}  // namespace

void score_all(Context& context, const TableView& table, RowSet rows, const PackedQueries& queries,
               float* matrix) {
  const std::size_t tiles =
      std::size_t{ceil_div(rows.count, tile_height)} * ceil_div(queries.count, tile_width);
  const auto kernel = with_scoring(
      table, []<Metric Kind, bool Half>(Scoring<Kind, Half>) { return score_kernel<Kind, Half>; });
  launch_warps(context, kernel, tiles, table, rows, queries, matrix);
}

}  // namespace roost::cuda
