// Brings queries onto the device and packs them, a warp to each.
#include "device/cuda/pack.cuh"
#include "device/cuda/stages.hpp"

namespace roost::cuda {
namespace {

/// A fragment holds 64 codes of each of eight queries, so that a warp loads it in one piece.
__device__ char4& code_word(const TableView& table, const PackedQueries& queries, unsigned query,
                            unsigned first) {
  const unsigned stride = code_stride(table);
  const unsigned offset =
      queries.for_cublas ? query * stride + first
                         : query / 8 * 8 * stride + first / 64 * 512 + query % 8 * 64 + first % 64;
  return *reinterpret_cast<char4*>(queries.codes + offset);
}

__global__ void pack_kernel(TableView table, const float* staged, PackedQueries queries,
                            float worst_key) {
  const unsigned query = blockIdx.x;
  QueryMeta meta{};
  float cutoff = -infinity;
  unsigned packed = 0;
  if (query < queries.count) {
    const std::size_t start = std::size_t{query} * value_stride(table);
    warp_copy<float4>(queries.values + start, staged + start, value_stride(table) / 4);
    __syncwarp();
    PackSums sums;
    const float factor = pack_vector(
        table, queries.values + start, false, true,
        [&](unsigned first, char4 four) { code_word(table, queries, query, first) = four; }, sums);
    meta = query_meta(table, sums, factor);
    cutoff = cutoff_for_key(table.metric, meta, worst_key);
    packed = table.code_bytes;
  }
  for (unsigned i = packed + 4 * lane(); i < code_stride(table); i += warp_width) {
    code_word(table, queries, query, i) = {};
  }
  if (lane() != 0) return;
  queries.meta[query] = meta;
  QueryState& state = queries.states[query];
  state.cutoff = cutoff;
  state.listed = state.scored = state.blocks_done = 0;
}

}  // namespace

void pack_queries(Context& context, const TableView& table, const float* staged,
                  const PackedQueries& queries, float worst_key) {
  launch(context, pack_kernel, queries.padded_count, warp_size, table, staged, queries, worst_key);
}

}  // namespace roost::cuda
