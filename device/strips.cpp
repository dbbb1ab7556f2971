// Sizes a chain's strips, bands and rings for the room that a back end has.
#include "device/strips.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "device/portable.hpp"

namespace roost::kernel {
namespace {

using enum Chain::Axis;

/// A strip is at least so many times as long, and as wide, as its seam.
constexpr std::int64_t rows_per_seam = 8;
constexpr std::int64_t columns_per_seam = 4;
/// Fewer neighbours would not fill a vector or a warp.
constexpr std::int64_t shortest_run = 32;

/// The most that any tile of `size` outputs needs of each stage.
std::vector<std::int64_t> greatest_needs(const Chain& chain, Chain::Axis axis, std::int64_t size) {
  const std::int64_t tiles = ceil_div(chain.extents()[axis], size);
  const std::int64_t period = chain.period(axis);
  std::vector<std::int64_t> most(chain.stages.size());
  std::vector<Span> needs(most.size());
  // From one period to the next the sizes are convex, so the greatest is at either end.
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    if (tile == period) tile = std::max(tile, tiles - period);
    chain.find_needs(axis, {tile * size, (tile + 1) * size}, needs);
    for (std::size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], needs[i].size());
  }
  return most;
}

/// What neighbouring strips both compute, counted in outputs.
std::int64_t seam_of(const Chain& chain, Chain::Axis axis) {
  const std::int64_t extent = chain.extents()[axis];
  const std::vector first = chain.needs(axis, {0, extent});
  const std::vector second = chain.needs(axis, {extent, 2 * extent});
  std::int64_t seam = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const std::int64_t step = std::max<std::int64_t>(second[i].end - first[i].end, 1);
    seam = std::max(seam, (first[i].end - second[i].begin) * extent / step);
  }
  return seam;
}

/// The most parts into which the channels fall such that no part reads another.
std::int64_t independent_parts(const Chain& chain) {
  std::int64_t parts = 0;
  for (const Chain::Stage& stage : chain.stages) {
    const bool mixes = stage.window == Chain::Stage::Window::conv || stage.sources.size() > 1;
    parts = std::gcd(parts, mixes ? stage.groups : stage.extents[channel_axis]);
  }
  return parts;
}

std::int64_t choose_parts(const Chain& chain, const Room& room) {
  std::int64_t channels = 1;
  for (const Chain::Stage& stage : chain.stages) {
    if (std::ranges::any_of(stage.body, interleaves_channels)) channels = room.channels;
  }
  if (!chain.is_line()) {
    const std::int64_t row = room.band_elements / room.band_rows;
    channels = std::max(channels, row / chain.extents()[column_axis]);
  }
  const std::int64_t most = independent_parts(chain);
  std::int64_t parts = std::clamp<std::int64_t>(chain.extents()[channel_axis] / channels, 1, most);
  while (most % parts != 0) --parts;
  return parts;
}

}  // namespace

bool interleaves_channels(const Instruction& instruction) {
  const Strides& by = instruction.strides;
  return !by.empty() && by[channel_axis] == 1 && std::max(by[row_axis], by[column_axis]) > 1;
}

Strips::Strips(const Chain& chain, const Room& room)
    : band(chain.band),
      rows(chain.extents()[row_axis]),
      columns(chain.extents()[column_axis]),
      chain_(chain) {
  const std::int64_t widest = std::ranges::max(greatest_needs(chain, column_axis, columns));
  if (widest > room.columns) {
    const std::int64_t seam = seam_of(chain, column_axis);
    const std::int64_t fitting = room.columns * (columns + seam) / widest - seam;
    columns = std::min(columns, std::max({fitting, columns_per_seam * seam, shortest_run}));
  }
  if (band == 0) {
    parts = choose_parts(chain, room);
    const std::int64_t row = chain.is_line() ? 1 : columns * chain.extents()[channel_axis] / parts;
    band = std::min(rows, std::max(room.band_rows, room.band_elements / row));
  }
  shrink_to_fit(room);

  const std::int64_t cuts = std::max<std::int64_t>(room.strips / count(), 1);
  const std::int64_t least = rows_per_seam * std::max(seam_of(chain, row_axis), band);
  rows = round_up(std::min(rows, std::max(ceil_div(rows, cuts), least)), band);
}

/// Fewer channels cost nothing, narrower strips have more seams, and lower bands more overhead.
void Strips::shrink_to_fit(const Room& room) {
  const std::int64_t most_parts = independent_parts(chain_);
  const std::int64_t least_columns =
      std::max(columns_per_seam * seam_of(chain_, column_axis), shortest_run);
  const std::int64_t least_band = chain_.band > 0 ? band : chain_.is_line() ? shortest_run : 1;
  for (size_rings(room); ring_bytes > static_cast<double>(room.bytes); size_rings(room)) {
    if (parts < most_parts && (chain_.band > 0 || columns < 2 * least_columns)) {
      for (++parts; most_parts % parts != 0;) ++parts;
    } else if (columns >= 2 * least_columns) {
      columns = round_up(ceil_div(columns, 2), 8);
    } else if (band >= 2 * least_band) {
      band /= 2;
    } else {
      break;
    }
  }
}

void Strips::size_rings(const Room& room) {
  const std::vector heights = greatest_needs(chain_, row_axis, band);
  std::vector widths = greatest_needs(chain_, column_axis, columns);
  rings.clear();
  ring_bytes = 0;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    const std::int64_t channels = chain_.stages[i].extents[channel_axis] / parts;
    // A strip of whole rows holds whole rows, also if a stride steps over their last columns.
    const std::int64_t whole = chain_.stages[i].extents[column_axis];
    if (across() == 1 && whole < 2 * widths[i]) widths[i] = std::max(widths[i], whole);
    rings.push_back({1, channels, heights[i], widths[i]});
    if (i + 1 == heights.size() && !room.holds_result) break;
    // A back end may keep the channels an element further apart.
    ring_bytes += static_cast<double>(heights[i] * widths[i] + 1) * 4 * channels;
  }
}

std::int64_t Strips::down() const {
  return ceil_div(chain_.extents()[row_axis], rows);
}

std::int64_t Strips::across() const {
  return ceil_div(chain_.extents()[column_axis], columns);
}

Strip Strips::operator[](std::int64_t index) const {
  const std::int64_t left = index % across() * columns;
  const std::int64_t top = index / across() % down() * rows;
  const std::int64_t plane = index / across() / down();
  return {plane / parts, plane % parts, Span{top, top + rows}.within(chain_.extents()[row_axis]),
          Span{left, left + columns}.within(chain_.extents()[column_axis])};
}

std::string Strips::describe() const {
  return fmt::format("{} strip{} in bands of {} x {} x {}", count(), count() == 1 ? "" : "s",
                     rings.back()[channel_axis], band, columns);
}

void Strips::walk(const Strip& strip,
                  absl::FunctionRef<void(std::size_t stage, Span rows)> visit) const {
  std::vector<Span> needs(rings.size());
  std::vector<std::int64_t> held_until(rings.size(), INT64_MIN);
  for (std::int64_t top = strip.rows.begin; top < strip.rows.end; top += band) {
    chain_.find_needs(row_axis, {top, std::min(top + band, strip.rows.end)}, needs);
    for (std::size_t i = 0; i < needs.size(); ++i) {
      const Span lacking{std::max(needs[i].begin, held_until[i]), needs[i].end};
      held_until[i] = lacking.end;
      if (lacking.size() > 0) visit(i, lacking);
    }
  }
}

}  // namespace roost::kernel
