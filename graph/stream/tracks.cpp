// Which rows of its operands each primitive reads for a row of its own. No operator needs a rule.
#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "graph/stream/timeline.hpp"

namespace roost::graph {
namespace {

constexpr std::string_view needs_all = "it needs the whole signal at once";

std::int64_t product(const Shape& shape, int first, std::size_t end) {
  return count_of({shape.begin() + first, shape.begin() + static_cast<std::ptrdiff_t>(end)});
}

bool joins_rows(const Definition& value, int axis) {
  return value.is<prim::Concat>() && value.as<prim::Concat>()->axis == axis;
}

class Tracker {
 public:
  Tracker(const Program& program, const Ir& ir) : program_(program), ir_(ir) {}

  std::vector<Track> run(const std::vector<int>& axes) {
    for (id_ = 0; id_ < ir_.size(); ++id_) tracks_.push_back(track_of(ir_[id_], axes[id_]));
    return std::move(tracks_);
  }

 private:
  void need(bool holds, std::string_view why = needs_all) const {
    if (!holds) refuse_to_stream(program_, ir_[id_].origin, why);
  }

  [[nodiscard]] Track track_of(const Definition& value, int axis) const {
    Track track{axis};
    std::optional<std::int64_t> outer;
    std::size_t growing = 0;
    for (std::size_t i = 0; i < value.operands.size(); ++i) {
      const Track& operand = tracks_[value.operands[i]];
      if (!operand.grows()) continue;
      need(track.grows());
      ++growing;
      follow(value, i, track);
      if (operand.is_uniform) continue;
      need(outer.value_or(operand.outer) == operand.outer);
      outer = operand.outer;
    }
    if (!track.grows() || value.is<prim::Source>()) return track;
    need(growing > 0 || value.is<prim::View>() || count_of(value.shape) == 0,
         "what it computes depends on the place in the signal");
    if (growing == 0 && value.is<prim::View>()) {
      need(value.as<prim::View>()->steps[axis].axis < 0, "it stretches a constant over the signal");
    }
    need(growing == 1 || !joins_rows(value, axis));

    const bool is_rowwise = track.stride == 1 && track.reach == 1 && track.offset == 0 &&
                            track.grain == 1 && !joins_rows(value, axis);
    if (!value.is<prim::Reshape>()) {
      track.outer = outer.value_or(1);
      const bool takes_all = growing == 0 || extent_read(value) == value.shape[axis];
      need(track.outer == 1 || (is_rowwise && takes_all));
    }
    track.is_uniform = !outer && is_rowwise && track.outer == 1;
    return track;
  }

  [[nodiscard]] std::int64_t extent_read(const Definition& value) const {
    const Id operand =
        *std::ranges::find_if(value.operands, [&](Id id) { return tracks_[id].grows(); });
    return ir_[operand].shape[tracks_[operand].axis];
  }

  void follow(const Definition& value, std::size_t place, Track& track) const {
    const Id operand = value.operands[place];
    const int from = tracks_[operand].axis;
    const int last = static_cast<int>(value.shape.size()) - 1;
    if (const auto* view = value.as<prim::View>()) return follow_view(value, *view, from, track);
    if (value.is<prim::Reshape>()) return follow_reshape(value, operand, track);
    if (const auto* gather = value.as<prim::Gather>(); gather != nullptr && place == 0) {
      return need(gather->follows[from] == track.axis &&
                      ir_[operand].shape[from] == value.shape[track.axis],
                  "it picks from all over the signal");
    }
    need(!value.is<prim::Search, prim::Distances>(), "a stream cannot search");
    need(from == track.axis && !value.is<prim::Scatter, prim::Bag, prim::Attention>());
    if (const auto* window = value.as<prim::Window>()) {
      follow_slide(window->slides[from], track);
    } else if (const auto* conv = value.as<prim::Conv>()) {
      need(place == 0 && from != 1);
      if (from > 1) follow_slide(conv->slides[from - 2], track);
    } else if (value.is<prim::Matmul>()) {
      need(from != (place == 0 ? last : last - 1));
    } else if (const auto* scan = value.as<prim::Scan>()) {
      need(scan->axis != from, "each of its rows depends on all before");
    } else if (value.is<prim::Sort>()) {
      need(from != last);
    } else if (joins_rows(value, from)) {
      for (std::size_t i = 0; i < place; ++i) track.offset -= ir_[value.operands[i]].shape[from];
    }
  }

  static void follow_slide(const Slide& slide, Track& track) {
    track.stride = slide.stride;
    track.reach = slide.reach();
  }

  /// Other axes of the view may move along the rows too, as those of a window do.
  void follow_view(const Definition& value, const prim::View& view, int from, Track& track) const {
    need(view.steps[track.axis].axis == from && view.steps[track.axis].by > 0);
    track.stride = view.steps[track.axis].by;
    track.offset = view.offsets[from];
    for (int axis = 0; axis < std::ssize(view.steps); ++axis) {
      if (axis == track.axis || view.steps[axis].axis != from) continue;
      const std::int64_t moved = view.steps[axis].by * (value.shape[axis] - 1);
      track.offset += std::min<std::int64_t>(moved, 0);
      track.reach += std::abs(moved);
    }
  }

  /// What lies outside the rows must stay there. What lies inside may be grouped anew.
  void follow_reshape(const Definition& value, Id operand, Track& track) const {
    const Shape& from = ir_[operand].shape;
    const int axis = tracks_[operand].axis;
    const std::int64_t outside = product(from, 0, axis) * tracks_[operand].outer;
    const std::int64_t before = product(value.shape, 0, track.axis);
    need(outside % before == 0 && value.shape[track.axis] % (outside / before) == 0);
    track.outer = outside / before;
    const std::int64_t inside = product(from, axis + 1, from.size());
    const std::int64_t own = product(value.shape, track.axis + 1, value.shape.size());
    track.grain = inside / std::gcd(inside, own);
    track.stride = track.reach = own / std::gcd(inside, own);
  }

  const Program& program_;
  const Ir& ir_;
  std::vector<Track> tracks_;
  Id id_ = 0;
};

}  // namespace

void refuse_to_stream(const Program& program, std::int32_t step, std::string_view why) {
  fail(ErrorKind::unsupported, "{} cannot stream: {}",
       step < 0 ? "the graph" : program.describe(step), why);
}

std::vector<Track> find_tracks(const Program& program, const Ir& ir, const std::vector<int>& axes) {
  return Tracker(program, ir).run(axes);
}

std::int64_t margin_in(const Ir& ir, const std::vector<Track>& tracks, Id id) {
  const Definition& value = ir[id];
  const Track& track = tracks[id];
  const bool has_ends = value.is<prim::View>() || joins_rows(value, track.axis);
  if (!has_ends || track.is_uniform || track.outer > 1) return 0;
  const Id operand = *std::ranges::find_if(value.operands, [&](Id i) { return tracks[i].grows(); });
  return track.end_of_reads(value.shape[track.axis]) - ir[operand].shape[tracks[operand].axis];
}

}  // namespace roost::graph
