// Rolls a chain over its strips, on a CPU's threads.
#include <algorithm>

#include "device/cpu/chain/layout.hpp"
#include "device/cpu/compile.hpp"
#include "device/portable.hpp"

namespace roost::cpu::chain {
namespace {

using enum Chain::Axis;
using Window = Chain::Stage::Window;
using kernel::Track;

/// One thread's work on one strip.
class Roller {
 public:
  Roller(const Layout& layout, const kernel::Strip& strip, Arguments arguments, std::byte* memory)
      : layout_(layout),
        stages_(layout.chain->stages),
        strip_(strip),
        arguments_(arguments),
        memory_(memory),
        rings_(layout.rings) {
    const std::vector needs = layout.chain->needs(column_axis, strip.columns);
    for (std::size_t i = 0; i < rings_.size(); ++i) {
      Ring& ring = rings_[i];
      ring.values = reinterpret_cast<float*>(memory) + ring.start;
      ring.left = needs[i].begin < 0 ? -round_up(-needs[i].begin, block) : needs[i].begin;
      ring.columns = needs[i].within(stages_[i].extents[column_axis]);
      // Nothing else is ever written to the columns of padding.
      if (ring.columns.size() < needs[i].size()) {
        std::fill_n(ring.values, ring.channels * ring.channel_pitch, stages_[i].fill);
      }
    }
  }

  void compute(std::size_t index, Span rows) {
    Ring& ring = rings_[index];
    ring.next_row = rows.begin;
    const Index height = stages_[index].extents[row_axis];
    for (Index row = rows.begin; row < rows.end && ring.columns.size() > 0;) {
      Line line{row, ring.columns.begin, ring.columns.size()};
      if (layout_.is_line) {
        const Index end = std::min(rows.end, row < 0 ? 0 : row < height ? height : rows.end);
        line.count = std::min(end - row, until_wrap(index, row));
      }
      row < 0 || row >= height ? pad(index, line) : compute(index, line);
      row += layout_.is_line ? line.count : 1;
    }
    ring.next_row = rows.end;
  }

 private:
  /// For how many rows of a line no ring that the stage reads or writes wraps.
  [[nodiscard]] Index until_wrap(std::size_t index, Index row) const {
    const Chain::Stage& stage = stages_[index];
    const Track& down = stage.down;
    Index count = rings_[index].until_wrap(row);
    for (const int source : stage.sources) {
      for (Index tap = 0; tap < down.size; ++tap) {
        const Index inputs = rings_[source].until_wrap(down.place(row, tap));
        count = std::min(count, ceil_div(inputs, down.stride) * down.repeat - phase(down, row));
      }
    }
    for (const kernel::Instruction& load : stage.body) {
      if (reads_stage(load)) count = std::min(count, rings_[load.number].until_wrap(row));
    }
    return count;
  }

  /// How many outputs before this one repeat the same input.
  static Index phase(const Track& track, Index output) {
    return track.repeat == 1 ? 0 : output - track.before - track.place(output) * track.repeat;
  }

  void pad(std::size_t index, Line line) const {
    const Ring& ring = rings_[index];
    for (Index channel = 0; channel < ring.channels; ++channel) {
      std::fill_n(ring.at(line.row, line.column) + channel * ring.channel_pitch, line.count,
                  stages_[index].fill);
    }
  }

  void compute(std::size_t index, Line line) {
    const Chain::Stage& stage = stages_[index];
    const Track& along = layout_.is_line ? stage.down : stage.across;
    Run run{{}, 0, along.stride, rings_[index].at(line.row, line.column), line.count};
    if (const auto& [reader, access, part, parts] = layout_.fetches[index]; access != nullptr) {
      const Ring& ring = rings_[reader];
      const Index share = ring.columns.size() / parts;
      const Line next{ring.next_row + line.row - rings_[index].next_row,
                      ring.columns.begin + part * share};
      run.ahead = address_of(*access, arguments_, strip_, 1, next);
      run.ahead_step = ceil_div(16 * share * size_of(access->dtype), line.count);
    }
    if (stage.window == Window::conv) {
      convolve(index, line, run);
    } else if (stage.down.size > 1 && stage.across.size > 1) {
      pool_separately(index, line, run);
    } else {
      pool(index, line, run);
    }
    if (const auto& body = layout_.bodies[index]) {
      body->run(strip_, line, rings_, arguments_, memory_ + layout_.bodies_offset);
    }
  }

  /// For the first output of the line, in the first channel.
  std::span<const float* const> find_taps(const Chain::Stage& stage, const Ring& from, Line line) {
    taps_.clear();
    for (Index row = 0; row < stage.down.size; ++row) {
      const float* first =
          from.at(stage.down.place(line.row, row), stage.across.place(line.column));
      for (Index column = 0; column < stage.across.size; ++column) {
        taps_.push_back(first + column * stage.across.dilation);
      }
    }
    return taps_;
  }

  void convolve(std::size_t index, Line line, Run run) {
    const Chain::Stage& stage = stages_[index];
    const Ring& from = rings_[stage.sources[0]];
    const Ring& to = rings_[index];
    const Index groups = stage.groups / layout_.strips.parts;
    const kernel::Strides& by = stage.weights.strides;
    Filters filters{.weights = static_cast<const float*>(arguments_[stage.weights.argument]) +
                               strip_.part * to.channels * by[0],
                    .tap_offsets = layout_.tap_offsets[index].data(),
                    .count = to.channels / groups,
                    .weight_pitch = by[0],
                    .out_pitch = to.channel_pitch,
                    .channels = from.channels / groups,
                    .channel_weight_pitch = by[1],
                    .in_pitch = from.channel_pitch};
    const auto [bias, rectifies] = layout_.epilogues[index];
    filters.rectifies = rectifies;
    if (bias != nullptr) {
      filters.bias =
          static_cast<const float*>(arguments_[bias->argument]) + strip_.part * to.channels;
    }
    run.taps = find_taps(stage, from, line);
    for (Index group = 0; group < groups; ++group) {
      layout_.loops.convolve(filters, run);
      filters.weights += filters.count * filters.weight_pitch;
      if (bias != nullptr) filters.bias += filters.count;
      run.offset += filters.channels * filters.in_pitch;
      run.out += filters.count * filters.out_pitch;
    }
  }

  /// A copy is a pool of one tap.
  void pool(std::size_t index, Line line, Run run) {
    const Chain::Stage& stage = stages_[index];
    const Track& along = layout_.is_line ? stage.down : stage.across;
    const Index skipped = phase(along, layout_.is_line ? line.row : line.column);
    for (const int source : stage.sources) {
      const Ring& from = rings_[source];
      run.taps = find_taps(stage, from, line);
      for (Index channel = 0; channel < from.channels; ++channel) {
        run.offset = channel * from.channel_pitch;
        along.repeat > 1 ? layout_.loops.repeat(along.repeat, skipped, run)
                         : layout_.loops.pool(stage.op, run);
        run.out += rings_[index].channel_pitch;
      }
    }
  }

  /// Down and then across, which takes the sum of the window's sides rather than their product.
  void pool_separately(std::size_t index, Line line, Run across) {
    const Chain::Stage& stage = stages_[index];
    const Ring& from = rings_[stage.sources[0]];
    const Span columns = stage.across.reads({line.column, line.column + line.count});
    const Index left = columns.begin - (columns.begin - from.left) % block;
    float* folded = reinterpret_cast<float*>(memory_) + layout_.spare_row;
    taps_.clear();
    for (Index row = 0; row < stage.down.size; ++row) {
      taps_.push_back(from.at(stage.down.place(line.row, row), left));
    }
    for (Index column = 0; column < stage.across.size; ++column) {
      taps_.push_back(folded + (stage.across.place(line.column, column) - left));
    }
    Run down{std::span(taps_).first(stage.down.size), 0, 1, folded, columns.end - left};
    down.ahead_step = across.ahead_step = ceil_div(across.ahead_step, 2);
    down.ahead = std::exchange(across.ahead, across.ahead + down.count * down.ahead_step / 16);
    across.taps = std::span(taps_).subspan(stage.down.size);
    for (Index channel = 0; channel < from.channels; ++channel) {
      layout_.loops.pool(stage.op, down);
      layout_.loops.pool(stage.op, across);
      down.offset += from.channel_pitch;
      across.out += rings_[index].channel_pitch;
    }
  }

  const Layout& layout_;
  const std::vector<Chain::Stage>& stages_;
  kernel::Strip strip_;
  Arguments arguments_;
  std::byte* memory_;
  std::vector<Ring> rings_;
  std::vector<const float*> taps_;
};

class CompiledChain final : public Compiled {
 public:
  CompiledChain(const kernel::Rolling& rolling, unsigned threads)
      : layout_(rolling.chain, threads) {
    workspace_bytes = layout_.thread_bytes * threads;
    description = layout_.strips.describe();
    rings = layout_.strips.rings;
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    workers.run(layout_.strips.count(), 1, [&](std::int64_t begin, auto end, unsigned worker) {
      std::byte* memory = static_cast<std::byte*>(workspace) + worker * layout_.thread_bytes;
      for (Index index = begin; index < static_cast<Index>(end); ++index) {
        const kernel::Strip strip = layout_.strips[index];
        Roller roller(layout_, strip, arguments, memory);
        layout_.strips.walk(strip,
                            [&](std::size_t stage, Span rows) { roller.compute(stage, rows); });
      }
    });
  }

 private:
  Layout layout_;
};

}  // namespace
}  // namespace roost::cpu::chain

namespace roost::cpu {

SharedCompiled compile(const kernel::Rolling& rolling, unsigned threads) {
  return std::make_shared<chain::CompiledChain>(rolling, threads);
}

}  // namespace roost::cpu
