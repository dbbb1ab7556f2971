// The int8 scan as a matrix product in cuBLAS, over pieces that stay in the L2 cache.
#include <algorithm>

#include "device/cuda/lists.cuh"
#include "device/scratch.hpp"

namespace roost::cuda {
namespace {

constexpr std::size_t piece_bytes = std::size_t{32} << 20;
constexpr std::size_t workspace_bytes = std::size_t{4} << 20;
constexpr unsigned sift_queries = 16;

/// Scanned rows `first` to `first + count`, as one matrix, and their products with the queries.
struct Piece {
  std::uint8_t* codes;
  int* products;
  unsigned first;
  unsigned count;
};

__global__ void gather_kernel(TableView table, Tiles tiles, Piece piece) {
  const std::size_t row = warp_index();
  warp_copy<uint4>(piece.codes + row * table.code_bytes,
                   table.codes(slot_of(tiles, piece.first + row)),
                   table.code_bytes / sizeof(uint4));
}

__global__ void sift_kernel(TableView table, Tiles tiles, Piece piece, PackedQueries queries,
                            BoundLists lists) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned index = piece.first + row;
  if (row >= piece.count || position_of(tiles, index) >= tiles.rows.count) return;
  const unsigned first_query = blockIdx.y * sift_queries;
  int products[sift_queries];
#pragma unroll
  for (unsigned i = 0; i < sift_queries; ++i) {
    products[i] = piece.products[std::size_t{first_query + i} * piece.count + row];
  }
  const Slot slot = slot_of(tiles, index);
  const RowMeta meta = table.meta(slot);
#pragma unroll
  for (unsigned i = 0; i < sift_queries; ++i) {
    const unsigned query = first_query + i;
    if (query >= queries.count) break;
    const Bound bounds = bound(queries.meta[query], meta, products[i]);
    if (lists.slots == nullptr) {
      store_bound(lists, query, index, bounds);
    } else if (bounds.lower <= queries.states[query].cutoff) {
      append(lists, queries.states, query, slot, bounds);
    }
  }
}

}  // namespace

void product_scan(Context& context, const TableView& table, Tiles tiles,
                  const PackedQueries& queries, const BoundLists& lists) {
  const unsigned total = tiles.count * tile_rows;
  const std::size_t row_bytes = table.code_bytes + queries.padded_count * sizeof(int);
  const unsigned step = std::min<std::size_t>(total, round_up(piece_bytes / row_bytes, 256));
  Piece piece{};
  std::byte* workspace = nullptr;
  const Buffer scratch = carve(context.pool(), [&](Carver& carver) {
    workspace = carver.take<std::byte>(workspace_bytes);
    piece.codes = carver.take<std::uint8_t>(std::size_t{step} * table.code_bytes);
    piece.products = carver.take<int>(std::size_t{step} * queries.padded_count);
  });
  check(cublasSetWorkspace(context.cublas(), workspace, workspace_bytes));

  const int one = 1;
  const int zero = 0;
  for (; piece.first < total; piece.first += step) {
    piece.count = std::min(step, total - piece.first);
    launch_warps(context, gather_kernel, piece.count, table, tiles, piece);
    check(cublasGemmEx(context.cublas(), CUBLAS_OP_T, CUBLAS_OP_N, piece.count,
                       queries.padded_count, table.code_bytes, &one, piece.codes, CUDA_R_8I,
                       table.code_bytes, queries.codes, CUDA_R_8I, code_stride(table), &zero,
                       piece.products, CUDA_R_32I, piece.count, CUBLAS_COMPUTE_32I,
                       CUBLAS_GEMM_DEFAULT));
    launch(context, sift_kernel, {ceil_div(piece.count, 256), queries.padded_count / sift_queries},
           256, table, tiles, piece, queries, lists);
  }
}

}  // namespace roost::cuda
