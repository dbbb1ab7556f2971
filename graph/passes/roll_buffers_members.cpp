// Which values a chain can compute: windows, maths, and the views and joins that transpose, crop,
// pad or upsample.
#include <algorithm>

#include "core/convert.hpp"
#include "graph/passes/roll_buffers_parts.hpp"

namespace roost::graph::rolling {
namespace {

using kernel::Track;
using enum Chain::Axis;

constexpr std::int64_t most_taps = 4096;
constexpr std::size_t most_joined = 8;

/// Rings hold float32, so only what that holds exactly.
bool fits_a_ring(const Definition& value) {
  return (value.dtype == DType::float32 || size_of(value.dtype) <= 2) && count_of(value.shape) > 0;
}

Frame without_unit_axes(Frame frame, const Shape& shape) {
  for (int& axis : frame) axis = axis >= 0 && shape[axis] > 1 ? axis : -1;
  return frame;
}

/// A value whose elements are those of `operand`, or else `padding`.
struct Move {
  struct Axis {
    int from = -1;
    Track track;
  };
  Id operand;
  std::vector<Axis> axes;
  float padding = 0;
};

/// For each axis of `to`, that of `from`, if they differ only in axes of extent 1.
std::optional<std::vector<Move::Axis>> match_axes(const Shape& from, const Shape& to) {
  std::vector<Move::Axis> axes(to.size());
  int next = 0;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < std::ssize(from) && from[next] == 1) ++next;
    if (next == std::ssize(from) || from[next] != to[axis]) return std::nullopt;
    axes[axis].from = next++;
  }
  return axes;
}

Move of_view(const Definition& value) {
  const auto& [offsets, steps] = *value.as<prim::View>();
  Move move{value.operands[0]};
  for (const auto [axis, by] : steps) {
    move.axes.push_back(axis < 0 ? Move::Axis()
                                 : Move::Axis{axis, {.stride = by, .before = -offsets[axis]}});
  }
  return move;
}

/// A view that repeats its operand along a new axis, which is then merged with the one before.
std::optional<Move> of_upsampling(const Definition& view, const Shape& shape) {
  Move spread = of_view(view);
  Shape merged = view.shape;
  for (int axis = 0, outer = -1; axis < std::ssize(merged); ++axis) {
    if (merged[axis] == 1) continue;
    if (!repeats_along(view, axis)) {
      outer = axis;
      continue;
    }
    if (outer < 0 || spread.axes[outer].track.stride != 1) return std::nullopt;
    spread.axes[outer].track.repeat *= merged[axis];
    spread.axes[outer].track.before *= merged[axis];
    merged[outer] *= std::exchange(merged[axis], 1);
  }
  auto axes = merged == view.shape ? std::nullopt : match_axes(merged, shape);
  if (!axes) return std::nullopt;
  for (Move::Axis& axis : *axes) axis = axis.from < 0 ? axis : spread.axes[axis.from];
  return Move{spread.operand, std::move(*axes)};
}

/// A join of one value with borders of one constant.
std::optional<Move> of_padding(const Ir& ir, const Definition& value) {
  const int along = value.as<prim::Concat>()->axis;
  Move move{-1};
  for (int axis = 0; axis < std::ssize(value.shape); ++axis) move.axes.push_back({axis});
  std::optional<double> border;
  for (const Id part : value.operands) {
    if (count_of(ir[part].shape) == 0) continue;
    const std::optional<double> number = uniform_number(ir, part);
    if (number ? border && hash_of(*border) != hash_of(*number) : move.operand >= 0) return {};
    number ? void(border = number) : void(move.operand = part);
    if (move.operand < 0) move.axes[along].track.before += ir[part].shape[along];
  }
  if (move.operand < 0 || !border) return std::nullopt;
  move.padding = static_cast<float>(*border);
  return move;
}

std::optional<Move> as_move(const Ir& ir, Id id, const std::vector<int>& uses) {
  const Definition& value = ir[id];
  if (value.is<prim::View>()) return of_view(value);
  if (value.is<prim::Concat>()) return of_padding(ir, value);
  if (!value.is<prim::Reshape>()) return std::nullopt;
  const Id operand = value.operands[0];
  if (auto axes = match_axes(ir[operand].shape, value.shape)) return Move{operand, *axes};
  if (!ir[operand].is<prim::View>() || uses[operand] > 1) return std::nullopt;
  return of_upsampling(ir[operand], value.shape);
}

std::optional<Member> move_member(const Ir& ir, const Move& move, Member member) {
  const Shape& shape = ir[move.operand].shape;
  Frame from{-1, -1, -1, -1};
  std::array<Track, 4> tracks;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (member.stage.extents[axis] == 1) continue;
    const auto& [source, track] = move.axes[member.frame[axis]];
    if (source < 0 || track.stride < 1 || std::ranges::count(from, source) > 0) return {};
    from[axis] = source;
    tracks[axis] = track;
  }
  const Chain::Extents extents = extents_in(from, shape);
  const auto stays = [&](Chain::Axis axis) {
    return tracks[axis] == Track() && extents[axis] == member.stage.extents[axis];
  };
  if (count_of({extents.begin(), extents.end()}) != count_of(shape) || !stays(image_axis) ||
      !stays(channel_axis)) {
    return std::nullopt;
  }
  member.inputs = {{move.operand, without_unit_axes(from, shape)}};
  member.is_alias = stays(row_axis) && stays(column_axis);
  member.padding = move.padding;
  member.stage.window = Window::copy;
  member.stage.down = tracks[row_axis];
  member.stage.across = tracks[column_axis];
  return member;
}

/// One for each axis of space, if it is a window that a chain takes.
std::span<const Slide> slides_of(const Definition& value) {
  std::span<const Slide> slides;
  if (const auto* conv = value.as<prim::Conv>(); conv != nullptr && is_float(value.dtype)) {
    slides = conv->slides;
  } else if (const auto* pool = value.as<prim::Window>()) {
    const bool folds = pool->op == Op::add ? is_float(value.dtype) : pool->op != Op::mul;
    if (folds && pool->slides.size() > 2 && pool->slides[0] == Slide() &&
        pool->slides[1] == Slide()) {
      slides = std::span(pool->slides).subspan(2);
    }
  }
  const bool fits = !slides.empty() && slides.size() <= 2 &&
                    slides[0].size * (slides.size() == 2 ? slides[1].size : 1) <= most_taps;
  return fits ? slides : slides.first(0);
}

Frame window_frame(const Definition& value) {
  return {0, 1, 2, value.shape.size() == 4 ? 3 : -1};
}

Member window_member(const Ir& ir, const Definition& value, Member member) {
  const auto track_of = [](const Slide& slide) {
    return Track{slide.size, slide.stride, slide.dilation, slide.before};
  };
  const std::span slides = slides_of(value);
  member.frame = window_frame(value);
  member.inputs = {
      {value.operands[0], without_unit_axes(member.frame, ir[value.operands[0]].shape)}};
  member.stage.down = track_of(slides[0]);
  if (slides.size() == 2) member.stage.across = track_of(slides[1]);
  if (const auto* conv = value.as<prim::Conv>()) {
    member.stage.window = Window::conv;
    member.stage.groups = conv->groups;
  } else {
    Builder constants;
    member.stage.window = Window::pool;
    member.stage.op = value.as<prim::Window>()->op;
    const Id identity = constants.identity(member.stage.op, value.dtype).id();
    member.padding = static_cast<float>(uniform_number(constants.ir, identity).value());
  }
  return member;
}

}  // namespace

Chain::Extents extents_in(const Frame& frame, const Shape& shape) {
  Chain::Extents extents{};
  std::ranges::transform(frame, extents.begin(),
                         [&](int axis) { return axis < 0 ? 1 : shape[axis]; });
  return extents;
}

std::optional<Frame> inherit_frame(const Ir& ir, Id id, const std::vector<int>& uses,
                                   const std::vector<std::optional<Frame>>& frames) {
  const Definition& value = ir[id];
  if (!slides_of(value).empty()) {
    // Such a window counts the elements that an average has.
    if (uniform_constant(ir, value.operands[0]) != nullptr) return std::nullopt;
    return window_frame(value);
  }
  if (const std::optional<Move> move = as_move(ir, id, uses); move && frames[move->operand]) {
    Frame frame = *frames[move->operand];
    for (int& axis : frame) {
      const auto own = std::ranges::find(move->axes, axis, &Move::Axis::from);
      axis = axis < 0 || own == move->axes.end() ? -1 : static_cast<int>(own - move->axes.begin());
    }
    return frame;
  }
  if (!value.is<prim::Map, prim::Cast, prim::Concat>()) return std::nullopt;
  const auto framed = std::ranges::find_if(value.operands, [&](Id in) { return bool(frames[in]); });
  return framed == value.operands.end() ? std::nullopt : frames[*framed];
}

std::optional<Member> as_member(const Ir& ir, Id id, const std::vector<int>& uses,
                                const Frame& frame) {
  const Definition& value = ir[id];
  const Frame own = without_unit_axes(frame, value.shape);
  Member member{frame, {}, {.extents = extents_in(frame, value.shape), .origin = value.origin}};
  const Chain::Extents& extents = member.stage.extents;
  if (!fits_a_ring(value) || count_of({extents.begin(), extents.end()}) != count_of(value.shape)) {
    return std::nullopt;
  }
  if (!slides_of(value).empty()) {
    if (count_of(ir[value.operands[0]].shape) == 0) return std::nullopt;
    if (own != without_unit_axes(window_frame(value), value.shape)) return std::nullopt;
    return window_member(ir, value, std::move(member));
  }
  const auto* concat = value.as<prim::Concat>();
  const bool joins_channels = concat != nullptr && concat->axis == own[channel_axis] &&
                              value.operands.size() <= most_joined;
  if (joins_channels || value.is<prim::Map, prim::Cast>()) {
    for (const Id operand : value.operands) {
      if (count_of(ir[operand].shape) == 0) continue;
      member.inputs.push_back({operand, without_unit_axes(own, ir[operand].shape)});
    }
    if (joins_channels) member.stage.window = Window::copy;
    return member;
  }
  const std::optional<Move> move = as_move(ir, id, uses);
  return move ? move_member(ir, *move, std::move(member)) : std::nullopt;
}

}  // namespace roost::graph::rolling
