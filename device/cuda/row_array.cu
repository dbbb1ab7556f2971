// Copies one array of a table's rows out of their pages.
#include "device/cuda/operations.hpp"
#include "device/cuda/warp.cuh"

namespace roost::cuda {
namespace {

constexpr unsigned cells_per_block = 256;

__global__ void cells_kernel(TableView table, unsigned rows, RowArray array, std::byte* to) {
  const std::size_t row = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row < rows) copy_row(table, row, array, to);
}

template <class Word>
__global__ void vectors_kernel(TableView table, unsigned rows, unsigned words, std::byte* to) {
  const std::size_t row = warp_index();
  if (row < rows) warp_copy<Word>(to + row * words * sizeof(Word), table.vector(row), words);
}

}  // namespace

void copy_array(Context& context, const TableView& table, std::uint32_t rows, RowArray array,
                std::byte* to) {
  const unsigned bytes = array.row_bytes;
  if (array.column != RowArray::vectors) {
    launch(context, cells_kernel, ceil_div(rows, cells_per_block), cells_per_block, table, rows,
           array, to);
  } else if (bytes % 8 == 0) {
    launch_warps(context, vectors_kernel<uint2>, rows, table, rows, bytes / 8, to);
  } else {
    launch_warps(context, vectors_kernel<std::uint16_t>, rows, table, rows, bytes / 2, to);
  }
}

}  // namespace roost::cuda
