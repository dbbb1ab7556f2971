// Lays out the rings of a chain, and prepares its stages.
#include "device/cpu/chain/layout.hpp"

#include <algorithm>

#include "device/portable.hpp"

namespace roost::cpu::chain {
namespace {

using enum Chain::Axis;
using Window = Chain::Stage::Window;

kernel::Room room_for(const Chain& chain, unsigned threads) {
  return {.bytes = 512 << 10,  // Half of a core's second cache.
          .holds_result = true,
          .strips = threads == 1 ? 1 : 4 * threads,
          .band_rows = 1,
          .band_elements = chain.is_line() ? 16384 : 2048,
          .columns = 4096,
          .channels = block};
}

/// For each stage. The windows share the arguments that pass by row by row.
std::vector<Fetch> plan_fetches(const Chain& chain, std::span<const Ring> rings) {
  std::vector<Fetch> wanted;
  std::vector<std::size_t> windows;
  for (std::size_t i = 0; i < rings.size(); ++i) {
    if (rings[i].channels > 1) continue;
    if (chain.stages[i].window >= Window::pool) windows.push_back(i);
    for (const kernel::Instruction& access : chain.stages[i].body) {
      const kernel::Strides& by = access.strides;
      if (!by.empty() && by[column_axis] == 1 && by[row_axis] > 1) wanted.push_back({i, &access});
    }
  }
  std::vector<Fetch> fetches(rings.size());
  for (std::size_t i = 0; i < windows.size() && !wanted.empty(); ++i) {
    Fetch& fetch = fetches[windows[i]] = wanted[i % wanted.size()];
    fetch.part = static_cast<Index>(i / wanted.size());
    fetch.parts = static_cast<Index>(ceil_div(windows.size() - i % wanted.size(), wanted.size()));
  }
  return fetches;
}

}  // namespace

Layout::Layout(std::shared_ptr<const Chain> given, unsigned threads)
    : chain(std::move(given)),
      strips(*chain, room_for(*chain, threads)),
      is_line(chain->is_line()) {
  Index floats = 0;
  Index widest = 0;
  for (const Chain::Extents& ring : strips.rings) {
    // The first column that is computed may be moved on to a whole vector.
    const Index row = is_line ? 1 : round_up(ring[column_axis] + block - 1, block);
    // An odd number of cache lines, so that the channels do not meet in one set of the cache.
    const Index channel = round_up(ring[row_axis] * row, block) | block;
    rings.push_back({ring[channel_axis], ring[row_axis], channel, row, floats});
    floats += ring[channel_axis] * channel;
    widest = std::max(widest, row);
  }
  spare_row = floats;
  bodies_offset = round_up((floats + widest + overrun) * sizeof(float), 256);
  for (std::size_t i = 0; i < rings.size(); ++i) add_stage(i);
  fetches = plan_fetches(*chain, rings);
}

void Layout::add_stage(std::size_t index) {
  const Chain::Stage& stage = chain->stages[index];
  std::optional<Body>& body = bodies.emplace_back();
  const std::optional<Epilogue> epilogue = as_epilogue(*chain, index);
  epilogues.push_back(epilogue.value_or(Epilogue()));
  if (!stage.body.empty() && !epilogue) body.emplace(*chain, index, rings);
  thread_bytes =
      std::max(thread_bytes, round_up(bodies_offset + (body ? body->scratch_bytes() : 0), 256));
  std::vector<Index>& offsets = tap_offsets.emplace_back();
  for (Index row = 0; stage.window == Window::conv && row < stage.down.size; ++row) {
    for (Index column = 0; column < stage.across.size; ++column) {
      const kernel::Strides& by = stage.weights.strides;
      offsets.push_back(row * by[row_axis] + column * by[column_axis]);
    }
  }
}

}  // namespace roost::cpu::chain
