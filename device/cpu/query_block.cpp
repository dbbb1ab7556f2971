// Pads and packs queries.
#include "device/cpu/context.hpp"
#include "device/scratch.hpp"

namespace roost::cpu {

QueryBlock::QueryBlock(const Context& context, const TableView& table, Queries queries) {
  const std::size_t width = padded_width(table);
  float* scratch = nullptr;
  buffer = carve(context.pool, [&](Carver& carver) {
    packed = {carver.take<float>(queries.count * width),
              carver.take<std::int8_t>(queries.count * width),
              carver.take<std::int32_t>(queries.count), carver.take<QueryMeta>(queries.count),
              queries.count};
    scratch = carver.take<float>(width);
  });
  for (std::uint32_t q = 0; q < queries.count; ++q) {
    const PackedQueries query = packed.slice(table, q, 1);
    float* end = std::copy_n(queries.values + std::size_t{q} * table.dim, table.dim, query.values);
    std::fill(end, query.values + width, 0.0F);
    context.kernels.pack_query(table, query, scratch);
  }
}

}  // namespace roost::cpu
