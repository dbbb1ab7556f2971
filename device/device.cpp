// Counts what crosses between the host and any device.
#include "device/device.hpp"

namespace roost {

void Device::upload(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  do_upload(to, from, bytes);
  traffic_.in += bytes;
}

void Device::download(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  do_download(to, from, bytes);
  traffic_.out += bytes;
}

void Device::copy_from_gpu(void* to, const GpuTensor& from) {
  upload(to, to_host(from).data(), from.bytes());
}

GpuTensor Device::copy_to_gpu(const void* from, DType dtype, const Shape& shape, int gpu) {
  Tensor on_host(dtype, shape);
  download(on_host.data(), from, on_host.bytes());
  wait();
  return to_gpu(on_host, gpu);
}

void Device::write_rows(const TableView& table, const RowWrite& rows) {
  if (rows.slots.empty()) return;
  do_write_rows(table, rows);
  traffic_.in += rows.slots.size() * (sizeof(Slot) + rows.row_bytes(table));
}

void Device::move_rows(const TableView& table, std::span<const RowMove> moves) {
  if (moves.empty()) return;
  do_move_rows(table, moves);
  traffic_.in += moves.size_bytes();
}

void Device::read_rows(const TableView& table, const RowRead& rows) {
  if (rows.slots.empty() || rows.row_bytes(table) == 0) return;
  do_read_rows(table, rows);
  traffic_.in += rows.slots.size_bytes();
  traffic_.out += rows.slots.size() * rows.row_bytes(table);
}

void Device::fill_set(const CellSet& set, std::span<const std::int64_t> ids) {
  do_fill_set(set, ids);
  traffic_.in += ids.size_bytes();
}

void Device::search(const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
                    Found& found) {
  do_search(table, rows, queries, goal, found);
  if (!queries.on_device) traffic_.in += found.counts.size() * table.dim * sizeof(float);
  traffic_.out += found.hits.size() * sizeof(Hit);
}

Tensor Device::distances(const TableView& table, RowSet rows, Queries queries) {
  Tensor matrix = do_distances(table, rows, queries);
  traffic_.in += std::size_t{queries.count} * table.dim * sizeof(float);
  traffic_.out += matrix.bytes();
  return matrix;
}

}  // namespace roost
