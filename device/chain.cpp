// Infers what each stage of a chain must hold for a part of the result.
#include "device/chain.hpp"

#include <algorithm>

namespace roost::kernel {
namespace {

/// Needs stop growing here, so that no stride makes them overflow.
constexpr std::int64_t farthest = std::int64_t{1} << 30;
constexpr std::int64_t longest_period = 4096;
constexpr std::int64_t most_channels = 1 << 16;

void widen(Span& span, Span more) {
  span = {std::clamp(more.begin, -farthest, span.begin), std::clamp(more.end, span.end, farthest)};
}

}  // namespace

void Chain::find_needs(Axis axis, Span wanted, std::span<Span> needs) const {
  std::ranges::fill(needs, Span{farthest, -farthest});
  widen(needs.back(), wanted);
  for (std::size_t i = stages.size(); i-- > 0;) {
    for (const int source : stages[i].sources) {
      widen(needs[source], stages[i].track(axis).reads(needs[i]));
    }
    for (const Instruction& instruction : stages[i].body) {
      if (reads_stage(instruction)) widen(needs[instruction.number], needs[i]);
    }
  }
}

std::vector<Span> Chain::needs(Axis axis, Span wanted) const {
  std::vector<Span> found(stages.size());
  find_needs(axis, wanted, found);
  return found;
}

std::int64_t Chain::period(Axis axis) const {
  std::int64_t outputs = 1;
  for (const Stage& stage : stages)
    outputs = std::min(outputs * stage.track(axis).repeat, farthest);
  return outputs;
}

bool Chain::is_line() const {
  return std::ranges::all_of(needs(column_axis, {0, extents()[column_axis]}),
                             [](Span need) { return need.begin == 0 && need.end == 1; });
}

bool Chain::is_bounded() const {
  // The last band or strip may be all but wholly outside the result.
  const std::vector rows = needs(row_axis, {0, 2 * extents()[row_axis]});
  const std::vector columns = needs(column_axis, {0, 2 * extents()[column_axis]});
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const Extents& own = stages[i].extents;
    const std::int64_t reach = std::max({-rows[i].begin, -columns[i].begin, rows[i].end,
                                         columns[i].end, own[row_axis], own[column_axis]});
    if (reach >= farthest || own[channel_axis] > most_channels ||
        (rows[i].size() * columns[i].size() - (1 << 20)) / 64 > own[row_axis] * own[column_axis]) {
      return false;
    }
  }
  return std::max(period(row_axis), period(column_axis)) <= longest_period;
}

void Chain::turn() {
  const auto exchange = [](auto& each_axis) {
    if (!each_axis.empty()) std::swap(each_axis[row_axis], each_axis[column_axis]);
  };
  exchange(axes);
  for (Stage& stage : stages) {
    exchange(stage.extents);
    std::swap(stage.down, stage.across);
    exchange(stage.weights.strides);
    for (Instruction& instruction : stage.body) exchange(instruction.strides);
  }
}

}  // namespace roost::kernel
