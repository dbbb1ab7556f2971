// The operations of a CUDA device, which mean what they do in `Device`.
#pragma once

#include "device/cuda/context.hpp"

namespace roost::cuda {

void write_rows(Context& context, const TableView& table, const RowWrite& rows);
void move_rows(Context& context, const TableView& table, std::span<const RowMove> moves);
void repack(Context& context, const TableView& table, std::uint32_t rows);
void read_rows(Context& context, const TableView& table, const RowRead& rows);
void copy_array(Context& context, const TableView& table, std::uint32_t rows, RowArray array,
                std::byte* to);

void fill_set(Context& context, const CellSet& set, std::span<const std::int64_t> ids);
std::uint32_t filter(Context& context, const TableView& table, RowSet rows, const Filter& filter,
                     Slot* passed);

void search(Context& context, const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
            Found& found);
/// `matrix` is in host memory.
void distances(Context& context, const TableView& table, RowSet rows, Queries queries,
               float* matrix);

}  // namespace roost::cuda
