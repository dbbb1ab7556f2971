// A warp centres, rotates and quantises one row or query; see bounds.hpp.
#pragma once

#include "device/bounds.hpp"
#include "device/cuda/warp.cuh"

namespace roost::cuda {

static_assert(rotation_width == warp_width);

/// The Hadamard transform of the warp's values, which start `rest` before the end of the codes.
__device__ inline float4 rotate(float4 v, unsigned rest) {
  unsigned size = rotation_width;
  for (unsigned end = 0; end <= 4 * lane() && end < rest; end += size) {
    size = rotation_block(rest - end);
  }
  v = {v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w};
  v = {v.x + v.z, v.y + v.w, v.x - v.z, v.y - v.w};
#pragma unroll
  for (unsigned distance = 1; distance < warp_size; distance *= 2) {
    const float sign = (lane() & distance) != 0 ? -1 : 1;
    const auto butterfly = [&](float own) {
      const float other = __shfl_xor_sync(all_lanes, own, distance);
      return 4 * distance < size ? fmaf(sign, own, other) : own;
    };
    v = {butterfly(v.x), butterfly(v.y), butterfly(v.z), butterfly(v.w)};
  }
  return v;
}

/// `store(first, word)` is given the codes four at a time. Returns the vector's factor.
template <class Store>
__device__ float pack_vector(const TableView& table, const void* vector, bool half, bool is_query,
                             Store store, PackSums& sums) {
  const unsigned width = table.code_bytes;
  const auto load = [](const void* values, unsigned first, unsigned end, bool is_half) {
    return first < end ? load_four(values, first, is_half) : float4{};
  };
  const auto is_tiny = [](float value) { return value != 0 && fabsf(value) < tiny_element; };

  sums = {};
  bool tiny = false;
#pragma unroll 4
  for (unsigned i = 4 * lane(); i < width; i += warp_width) {
    const float4 v = load(vector, i, table.dim, half);
    sums.input_squares += add_products(v, v);
    sums.along_centre += add_products(v, load_four(table.centre, i, false));
    tiny |= is_tiny(v.x) || is_tiny(v.y) || is_tiny(v.z) || is_tiny(v.w);
  }
  sums.input_squares = warp_sum(sums.input_squares);
  sums.along_centre = warp_sum(sums.along_centre);
  const float factor = vector_factor(table.metric, sums.input_squares, __any_sync(all_lanes, tiny));
  const float gain = table.metric == Metric::cosine ? factor : 1;
  const float weight = is_query ? centre_weight(table, sums.along_centre) : 1;

  // Working the values out twice costs less than finding room for a vector of any width.
  double along_centre = 0;
  const auto transformed = [&](unsigned start) {
    const unsigned i = start + 4 * lane();
    const float4 centre = load(table.centre, i, width, false);
    const float4 signs = load(table.signs, i, width, false);
    const float4 v = load(vector, i, table.dim, half) * gain - centre * weight;
    along_centre += add_products(v, centre);
    return rotate({v.x * signs.x, v.y * signs.y, v.z * signs.z, v.w * signs.w}, width - start);
  };
  float largest = 0;
#pragma unroll 4
  for (unsigned start = 0; start < width; start += warp_width) {
    const float4 v = transformed(start);
    if (start + 4 * lane() >= width) continue;
    sums.squares += add_products(v, v);
    largest = fmaxf(fmaxf(largest, fmaxf(fabsf(v.x), fabsf(v.y))), fmaxf(fabsf(v.z), fabsf(v.w)));
  }
  sums.squares = warp_sum(sums.squares);
  sums.scale = code_scale(warp_max(largest), row_levels);
  if (!is_query) sums.along_centre = warp_sum(along_centre);

  const float inverse = 1 / sums.scale;
#pragma unroll 4
  for (unsigned start = 0; start < width; start += warp_width) {
    const float4 v = transformed(start);
    if (start + 4 * lane() >= width) continue;
    const float4 steps = v * inverse;
    const float4 codes{rintf(steps.x), rintf(steps.y), rintf(steps.z), rintf(steps.w)};
    const float4 missed = v - codes * sums.scale;
    sums.error_squares += add_products(missed, missed);
    store(start + 4 * lane(), make_char4(static_cast<int>(codes.x), static_cast<int>(codes.y),
                                         static_cast<int>(codes.z), static_cast<int>(codes.w)));
  }
  sums.error_squares = warp_sum(sums.error_squares);
  return factor;
}

}  // namespace roost::cuda
