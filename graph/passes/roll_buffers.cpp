// Finds the chains, from the outputs back, and chooses which of them roll and along what axis.
#include "graph/passes/roll_buffers.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/roll_buffers_parts.hpp"

namespace roost::graph {
namespace rolling {
namespace {

using enum Chain::Axis;

/// A longer chain becomes several.
constexpr std::size_t most_members = 128;
constexpr int most_windows = 32;
/// Shorter runs leave most of a vector or a warp idle.
constexpr std::int64_t shortest_row = 128;
constexpr std::int64_t shortest_line = 1024;
/// Of one group. More make a good matrix product, and fewer than a vector's lanes a poor one.
constexpr std::int64_t most_filters = 32;
constexpr std::int64_t vector_lanes = 16;

bool slides(const Member& member) {
  return member.stage.window == Window::pool || member.stage.window == Window::conv;
}

/// Whether neighbouring tiles need some of the same elements.
bool tiles_overlap(const Chain& chain, Chain::Axis axis, std::int64_t tile) {
  const std::vector first = chain.needs(axis, {0, tile});
  const std::vector second = chain.needs(axis, {tile, 2 * tile});
  return !std::ranges::equal(first, second, std::less_equal(), &kernel::Span::end,
                             &kernel::Span::begin);
}

/// Turns the chain so that its rows are the outermost axis along which the tiles overlap.
void follow_tile(Chain& chain, const Shape& tile) {
  Chain::Extents sizes = extents_in(chain.axes, tile);
  const auto rank_of = [&](Chain::Axis axis) {
    sizes[axis] = std::clamp<std::int64_t>(sizes[axis], 1, chain.extents()[axis]);
    const bool is_whole = sizes[axis] == chain.extents()[axis];
    return std::tuple(is_whole, is_whole || !tiles_overlap(chain, axis, sizes[axis]),
                      chain.extents()[axis] == 1, chain.axes[axis]);
  };
  const bool turns = rank_of(column_axis) < rank_of(row_axis);
  chain.band = sizes[turns ? column_axis : row_axis];
  if (turns) chain.turn();
}

class Pass {
 public:
  Pass(const Ir& ir, const Program& program, const kernel::Abilities& abilities, bool saves_memory)
      : ir_(ir),
        program_(program),
        abilities_(abilities),
        saves_memory_(saves_memory),
        uses_(count_uses(ir)) {}

  Ir run() {
    const std::map<Id, Group> groups = find_groups();
    if (groups.empty()) return ir_;
    Rewriter next(ir_);
    return drop_dead_code(next.run([&](Id id) {
      const auto group = groups.find(id);
      return group == groups.end() ? Val() : roll(next, group->second);
    }));
  }

 private:
  [[nodiscard]] const Shape& tile_of(Id id) const {
    const std::int32_t step = ir_[id].origin;
    return (step < 0 ? *program_.graphs[0]->graph : *program_.steps[step].graph).settings.tile;
  }

  [[nodiscard]] bool is_forced(Id id) const { return saves_memory_ || !tile_of(id).empty(); }

  /// A convolution with many products for each result waits for those, and not for memory.
  [[nodiscard]] std::optional<Member> member(Id id, const Frame& frame, bool is_forced) const {
    const Definition& value = ir_[id];
    if (value.is<prim::Conv>() && !is_forced) {
      const Shape& filters = ir_[value.operands[1]].shape;
      if (count_of(filters) / filters[0] > abilities_.most_rolled_products ||
          filters[0] / value.as<prim::Conv>()->groups > most_filters) {
        return std::nullopt;
      }
    }
    return as_member(ir_, id, uses_, frame);
  }

  /// By their last values.
  [[nodiscard]] std::map<Id, Group> find_groups() const {
    std::vector<std::optional<Frame>> frames(ir_.size());
    for (Id id = 0; id < ir_.size(); ++id) {
      const std::optional<Frame> frame = inherit_frame(ir_, id, uses_, frames);
      if (frame && member(id, *frame, is_forced(id))) frames[id] = frame;
    }
    std::map<Id, Group> groups;
    for (Id id = ir_.size(); id-- > 0;) {
      if (!frames[id] || !suits_tile(id)) continue;
      Group group = grow(id, *frames[id]);
      for (const auto& each : group) frames[each.first].reset();
      if (is_worth_rolling(group)) groups.emplace(id, std::move(group));
    }
    return groups;
  }

  /// What has other axes than the tile is left out of the chain, unless that leaves no window.
  [[nodiscard]] bool suits_tile(Id id) const {
    const Shape& tile = tile_of(id);
    if (tile.empty() || tile.size() == ir_[id].shape.size()) return true;
    if (!ir_[id].is<prim::Window, prim::Conv>()) return false;
    fail(ErrorKind::invalid, "{}: a tile of {} does not suit a result of shape {}",
         program_.describe(ir_[id].origin), to_string(tile), to_string(ir_[id].shape));
  }

  /// Takes in each value that only the group reads.
  [[nodiscard]] Group grow(Id root, const Frame& frame) const {
    struct Candidate {
      Frame frame;
      int reads = 0;
    };
    std::map<Id, Candidate> candidates{{root, {frame, uses_[root]}}};
    Group group;
    int windows = 0;
    while (!candidates.empty() && group.size() < most_members && windows < most_windows) {
      const auto [id, candidate] = *candidates.rbegin();
      candidates.erase(id);
      std::optional<Member> found = member(id, candidate.frame, is_forced(root));
      if (!found || candidate.reads != uses_[id] || is_at_hand(id, *found)) continue;
      for (const auto& [input, wanted] : found->inputs) {
        Candidate& next = candidates.emplace(input, Candidate{wanted}).first->second;
        next.reads += next.frame == wanted ? 1 : 0;
      }
      windows += found->stage.window != Window::none && !found->is_alias ? 1 : 0;
      group.emplace(id, std::move(*found));
    }
    return group;
  }

  /// A view of what is in memory anyway is read from there.
  [[nodiscard]] bool is_at_hand(Id id, const Member& member) const {
    return is_view(ir_[id]) && ir_[beneath_views(ir_, id)].operands.empty() &&
           member.stage.down.repeat * member.stage.across.repeat == 1;
  }

  [[nodiscard]] bool is_worth_rolling(const Group& group) const {
    bool has_channels_last = false;
    for (const auto& each : group) {
      for (const Input& input : each.second.inputs) {
        has_channels_last |= !group.contains(input.id) && is_interleaved(input);
      }
    }
    int windows = 0;
    bool is_large = false;
    for (const auto& [id, member] : group) {
      if (!slides(member)) continue;
      const auto [images, channels, rows, columns] = member.stage.extents;
      std::size_t least_bytes = abilities_.least_rolled_bytes;
      if (member.stage.window == Window::conv && member.stage.groups < channels) {
        least_bytes /= channels < vector_lanes ? vector_lanes : 1;
      } else if (member.stage.window == Window::conv && has_channels_last) {
        least_bytes *= 8;  // Alone it would need no transposing.
      }
      windows += 1;
      is_large |= bytes_of(ir_[id]) >= least_bytes &&
                  (columns >= shortest_row || (columns == 1 && rows >= shortest_line));
    }
    if (windows == 0 || is_forced(group.rbegin()->first)) return windows > 0;
    return is_large && (windows > 1 || !has_channels_last);
  }

  /// Whether its channels lie side by side, as a transposed image's and a convolution's do.
  [[nodiscard]] bool is_interleaved(const Input& input) const {
    const Definition& value = ir_[input.id];
    if (ir_[beneath_views(ir_, input.id)].is<prim::Conv>()) return true;
    const auto* view = value.as<prim::View>();
    const int channels = input.frame[channel_axis];
    return view != nullptr && channels >= 0 &&
           count_of(ir_[value.operands[0]].shape) >= count_of(value.shape) &&
           view->steps[channels].axis + 1 == std::ssize(view->offsets);
  }

  Val roll(Rewriter& next, const Group& group) const {
    const Id root = group.rbegin()->first;
    auto [chain, operands] = write_chain(next, group);
    if (!chain.is_bounded()) return {};
    if (!tile_of(root).empty()) {
      follow_tile(chain, tile_of(root));
    } else if (chain.extents()[row_axis] == 1) {
      chain.turn();
    }
    prim::Chain primitive{std::make_shared<const Chain>(std::move(chain))};
    for (const auto& each : group) primitive.origins.push_back(ir_[each.first].origin);
    return next.b.add(std::move(primitive), operands, ir_[root].dtype, ir_[root].shape);
  }

  const Ir& ir_;
  const Program& program_;
  const kernel::Abilities& abilities_;
  bool saves_memory_;
  std::vector<int> uses_;
};

}  // namespace
}  // namespace rolling

Ir roll_buffers(const Ir& ir, const Program& program, const kernel::Abilities& abilities,
                bool saves_memory) {
  return rolling::Pass(ir, program, abilities, saves_memory).run();
}

}  // namespace roost::graph
