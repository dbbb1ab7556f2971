// Writes, moves and reads rows, a warp to each.
#include <algorithm>
#include <cstring>

#include "device/cuda/operations.hpp"
#include "device/cuda/pack.cuh"
#include "device/scratch.hpp"

namespace roost::cuda {
namespace {

/// A piece of a `RowFields` in staging memory, with the table's padding.
struct StagedRows {
  Slot* slots;
  std::byte* vectors;
  std::uint32_t* columns;
  Cell* cells;
  unsigned count;
  unsigned column_count;
};

__device__ void pack_row(const TableView& table, Slot slot) {
  auto* codes = reinterpret_cast<char4*>(table.codes(slot));
  PackSums sums;
  const float factor = pack_vector(
      table, table.vector(slot), table.half, false,
      [&](unsigned first, char4 four) { codes[first / 4] = four; }, sums);
  if (lane() != 0) return;
  table.factor(slot) = factor;
  table.meta(slot) = row_meta(table, sums);
}

__global__ void write_kernel(TableView table, StagedRows rows) {
  const std::size_t row = warp_index();
  if (row >= rows.count) return;
  const Slot slot = rows.slots[row];
  for (unsigned c = lane(); c < rows.column_count; c += warp_size) {
    table.cell(slot, rows.columns[c]) = rows.cells[row * rows.column_count + c];
  }
  if (rows.vectors == nullptr) return;
  warp_copy<uint2>(table.vector(slot), rows.vectors + row * table.vector_bytes,
                   table.vector_bytes / sizeof(uint2));
  __syncwarp();
  pack_row(table, slot);
}

__global__ void read_kernel(TableView table, StagedRows rows) {
  const std::size_t row = warp_index();
  if (row >= rows.count) return;
  const Slot slot = rows.slots[row];
  for (unsigned c = lane(); c < rows.column_count; c += warp_size) {
    rows.cells[row * rows.column_count + c] = table.cell(slot, rows.columns[c]);
  }
  if (rows.vectors == nullptr) return;
  warp_copy<uint2>(rows.vectors + row * table.vector_bytes, table.vector(slot),
                   table.vector_bytes / sizeof(uint2));
}

__global__ void move_kernel(TableView table, const RowMove* moves, unsigned count) {
  if (warp_index() >= count) return;
  const auto [from, to] = moves[warp_index()];
  warp_copy<uint2>(table.vector(to), table.vector(from), table.vector_bytes / sizeof(uint2));
  warp_copy<uint4>(table.codes(to), table.codes(from), table.code_bytes / sizeof(uint4));
  for (unsigned c = lane(); c < table.columns; c += warp_size) {
    table.cell(to, c) = table.cell(from, c);
  }
  if (lane() != 0) return;
  table.meta(to) = table.meta(from);
  table.factor(to) = table.factor(from);
}

__global__ void repack_kernel(TableView table, unsigned rows) {
  if (warp_index() < rows) pack_row(table, warp_index());
}

/// Stages the slots and columns of one piece after another, for `use(staged, first_row)`.
template <class Fields, class Use>
void for_pieces(Context& context, const TableView& table, const Fields& rows,
                std::size_t piece_bytes, Use use) {
  const std::size_t stride = rows.vectors != nullptr ? table.vector_bytes : 0;
  const std::size_t step =
      ceil_div(piece_bytes, sizeof(Slot) + stride + rows.columns.size() * sizeof(Cell));
  for (std::size_t first = 0; first < rows.slots.size(); first += step) {
    const auto slots = rows.slots.subspan(first, std::min(step, rows.slots.size() - first));
    StagedRows staged{};
    (void)carve(context.staging(), [&](Carver& carver) {
      staged = {carver.take<Slot>(slots.size()),
                stride > 0 ? carver.take<std::byte>(slots.size() * stride) : nullptr,
                carver.take<std::uint32_t>(rows.columns.size()),
                carver.take<Cell>(slots.size() * rows.columns.size()),
                static_cast<unsigned>(slots.size()),
                static_cast<unsigned>(rows.columns.size())};
    });
    std::ranges::copy(slots, staged.slots);
    std::ranges::copy(rows.columns, staged.columns);
    use(staged, first);
  }
}

}  // namespace

void write_rows(Context& context, const TableView& table, const RowWrite& rows) {
  const std::size_t bytes = rows.vector_bytes(table);
  for_pieces(context, table, rows, Staging::piece_bytes, [&](StagedRows staged, std::size_t first) {
    std::copy_n(rows.cells + first * staged.column_count, staged.count * staged.column_count,
                staged.cells);
    if (bytes > 0) {
      copy_padded(staged.vectors, table.vector_bytes, rows.vectors + first * bytes, bytes,
                  staged.count);
    }
    launch_warps(context, write_kernel, staged.count, table, staged);
  });
}

void read_rows(Context& context, const TableView& table, const RowRead& rows) {
  const std::size_t bytes = rows.vector_bytes(table);
  for_pieces(context, table, rows, Staging::capacity_bytes / 2,
             [&](StagedRows staged, std::size_t first) {
               launch_warps(context, read_kernel, staged.count, table, staged);
               context.wait();
               std::copy_n(staged.cells, staged.count * staged.column_count,
                           rows.cells + first * staged.column_count);
               for (std::size_t row = 0; bytes > 0 && row < staged.count; ++row) {
                 std::memcpy(rows.vectors + (first + row) * bytes,
                             staged.vectors + row * table.vector_bytes, bytes);
               }
             });
}

void move_rows(Context& context, const TableView& table, std::span<const RowMove> moves) {
  context.staging().in_pieces(moves, [&](const RowMove* staged, unsigned count) {
    launch_warps(context, move_kernel, count, table, staged, count);
  });
}

void repack(Context& context, const TableView& table, std::uint32_t rows) {
  launch_warps(context, repack_kernel, rows, table, rows);
}

}  // namespace roost::cuda
