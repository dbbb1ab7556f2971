// Finds a program's timeline by lowering it for made-up lengths. The axes that differ between two
// of them grow with the signal; all else must be the same at every length that is tried, so that
// no shape arithmetic has made an early row depend on how long the signal will be.
#include <algorithm>
#include <numeric>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/passes/fold_constants.hpp"
#include "graph/passes/rewrite.hpp"
#include "graph/stream/timeline.hpp"

namespace roost::graph {
namespace {

/// Far beyond any padding or slice, and multiples of the usual strides. The later ones are for
/// other strides, and for rows so large that the first would overflow.
constexpr std::array<std::int64_t, 3> long_lengths{135'475'200, 15'375'360, 215'040};
/// At these a recurrent operator shows itself before its steps take much memory.
constexpr std::array<std::int64_t, 3> short_lengths{240, 3'840, 61'440};
constexpr std::size_t most_probes = 64;
constexpr std::string_view depends_on_length = "what it computes depends on the signal's length";

/// The window of a value along an axis, if it has one.
Slide* slide_along(Primitive& primitive, int axis) {
  if (auto* window = std::get_if<prim::Window>(&primitive); window != nullptr && axis >= 0) {
    return &window->slides[axis];
  }
  auto* conv = std::get_if<prim::Conv>(&primitive);
  return conv != nullptr && axis >= 2 ? &conv->slides[axis - 2] : nullptr;
}

/// Of all but its length and the padding at its end.
Hash print_of(Definition value, int axis) {
  if (axis >= std::ssize(value.shape)) return {};
  if (axis >= 0) value.shape[axis] = 2;
  if (count_of(value.shape) == 0) return hash_of(value.dtype, value.shape);
  if (Slide* slide = slide_along(value.primitive, axis)) slide->after = 0;
  Hasher hasher;
  hash_definition(hasher.add(value.operands), value, value.shape);
  return hasher.finish();
}

/// Padding at the start then counts among the kept rows, so a causal stream settles at once.
/// `axes` are updated.
Ir with_padding_apart(const Ir& ir, std::vector<int>& axes) {
  Rewriter next(ir);
  std::map<Hash, Val> padded;
  std::map<Id, int> new_axes;
  Ir result = next.run([&](Id id) {
    const Definition& value = ir[id];
    if (!value.is<prim::Window, prim::Conv>()) return Val();
    Primitive primitive = value.primitive;
    Slide* slide = slide_along(primitive, axes[id]);
    if (slide == nullptr || *slide == Slide{}) return Val();
    const Op op = value.is<prim::Conv>() ? Op::add : value.as<prim::Window>()->op;
    Vals operands = next.operands(id);
    const Val x = operands[0];
    Val& shared = padded[hash_of(x.id(), axes[id], op, *slide)];
    const auto border = [&](std::int64_t width) {
      Shape shape = x.shape();
      shape[axes[id]] = width;
      return broadcast_to(next.b.identity(op, x.dtype()), shape);
    };
    if (!static_cast<bool>(shared))
      shared = concat({border(slide->before), x, border(slide->after)}, axes[id]);
    new_axes[shared.id()] = axes[id];
    operands[0] = shared;
    slide->before = slide->after = 0;
    return next.b.add(std::move(primitive), operands, value.dtype, value.shape);
  });
  for (Id id = 0; id < ir.size(); ++id) new_axes[next[id].id()] = axes[id];
  axes.assign(result.size(), -1);
  for (const auto& [id, axis] : new_axes) axes[id] = axis;
  return result;
}

/// A value gains `rows` whenever the signal gains `period`. Both are 0 for what no signal reaches.
struct Pace {
  std::int64_t period = 0;
  std::int64_t rows = 0;
};

class Follower {
 public:
  Follower(const Program& program, const Situation& situation, const std::vector<Signal>& signals,
           Timeline timeline = {})
      : program_(program), situation_(situation), signals_(signals), line_(std::move(timeline)) {
    for (Feed& feed : situation_.others) feed.host.reset();
  }

  Timeline run() {
    check_no_step_is_unrolled();
    find_axes();
    check_outputs();
    const std::set<std::int64_t> shifts = find_period();
    find_advances();
    observe(line_.ir, line_.length, true);
    for (const std::int64_t shift : shifts) {
      const std::int64_t length = line_.length + shift;
      if (const auto lowered = try_length(length)) observe(checked(*lowered), length, false);
    }
    line_.settled = find_settled(line_);
    line_.orders = choose_layouts(line_.ir);
    return std::move(line_);
  }

  Timeline run_to_end(std::int64_t position, std::int64_t whole_length) {
    line_.length += line_.period - (line_.length - position % line_.period) % line_.period;
    const std::optional<Ir> lowered = try_length(line_.length);
    if (!lowered) {
      lower_for(whole_length);  // Its error has the shapes that the caller knows.
      throw Error(*first_failure_);
    }
    line_.ir = checked(*lowered);
    observe(line_.ir, line_.length, true);
    return std::move(line_);
  }

 private:
  [[noreturn]] void refuse(const Definition& value, std::string_view why) const {
    refuse_to_stream(program_, value.origin, why);
  }

  Ir lower_for(std::int64_t length) {
    for (const auto [feed, axis] : signals_) {
      situation_.others[feed - situation_.weights->size()].shape[axis] = length;
    }
    const Lowering lowering = lower(program_, situation_);
    if (lowering.broken) {
      refuse_to_stream(program_, lowering.broken->question.first, "a shape depends on data");
    }
    // What is picked out of a shape counts by its value, since the rest of the shape has the
    // length.
    return drop_dead_code(fold_constants(drop_dead_code(lowering.ir), program_));
  }

  /// A graph need not take signals of every length.
  std::optional<Ir> try_length(std::int64_t length) {
    try {
      return lower_for(length);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid && error.kind() != ErrorKind::exhausted) throw;
      if (!first_failure_) {
        first_failure_.emplace(error.kind(),
                               fmt::format("{} (for a signal of length {})", error.what(), length));
      }
      return std::nullopt;
    }
  }

  void check_no_step_is_unrolled() {
    constexpr int most_added = 32;
    for (const std::int64_t length : short_lengths) {
      const std::optional<Ir> shorter = try_length(length);
      const std::optional<Ir> longer = shorter ? try_length(2 * length) : std::nullopt;
      if (!longer) continue;
      std::map<std::int32_t, int> added;
      for (const Definition& value : shorter->values) --added[value.origin];
      for (const Definition& value : longer->values) {
        if (++added[value.origin] > most_added) refuse(value, "it takes a step for each row");
      }
    }
    first_failure_.reset();
  }

  std::pair<Ir, Ir> lower_twice() {
    for (const std::int64_t shift : {0, 1, -1}) {
      for (const std::int64_t length : long_lengths) {
        line_.length = length + shift;
        auto shorter = try_length(line_.length);
        auto longer = shorter ? try_length(line_.length + length) : std::nullopt;
        if (longer) return {std::move(*shorter), std::move(*longer)};
      }
    }
    throw Error(*first_failure_);
  }

  void find_axes() {
    const auto [shorter, longer] = lower_twice();
    for (Id id = 0; id < shorter.size(); ++id) {
      const Shape& shape = shorter[id].shape;
      const Shape& other = id < longer.size() ? longer[id].shape : shape;
      const auto differs = std::ranges::mismatch(shape, other).in1;
      const int axis = differs == shape.end() ? -1 : static_cast<int>(differs - shape.begin());
      line_.lowered_axes.push_back(axis);
      line_.prints.push_back(print_of(shorter[id], axis));
    }
    check(longer);
    std::vector<int> axes = line_.lowered_axes;
    line_.ir = with_padding_apart(shorter, axes);
    line_.tracks = find_tracks(program_, line_.ir, axes);
  }

  void check(const Ir& lowered) const {
    for (Id id = 0; id < lowered.size(); ++id) {
      const bool is_last = id + 1 == lowered.size();
      if (is_last != (id + 1 == std::ssize(line_.prints)) ||
          print_of(lowered[id], line_.lowered_axes[id]) != line_.prints[id]) {
        refuse(lowered[id], depends_on_length);
      }
    }
  }

  /// In the form of the timeline's own.
  [[nodiscard]] Ir checked(const Ir& lowered) const {
    check(lowered);
    std::vector<int> axes = line_.lowered_axes;
    Ir ir = with_padding_apart(lowered, axes);
    if (ir.size() != line_.ir.size() || ir.outputs != line_.ir.outputs) {
      refuse_to_stream(program_, -1, depends_on_length);
    }
    return ir;
  }

  void check_outputs() const {
    const std::vector<GraphOutput>& outputs = program_.spec().outputs;
    if (line_.ir.outputs.size() != outputs.size()) {
      refuse_to_stream(program_, -1, "an output is no dense tensor");
    }
    for (std::size_t place = 0; place < outputs.size(); ++place) {
      const Id id = line_.ir.outputs[place];
      if (line_.tracks[id].grows() && line_.tracks[id].outer == 1) continue;
      refuse(line_.ir[id], fmt::format("no axis of output {} follows the signal",
                                       quote(outputs[place].port.name)));
    }
  }

  [[nodiscard]] std::int64_t common_period(Id id, std::int64_t period, std::int64_t other) const {
    const std::int64_t factor = other / std::gcd(period, other);
    if (factor > line_.length / 4 / period) refuse(line_.ir[id], "the strides are too long");
    return period * factor;
  }

  [[nodiscard]] Pace pace_read(Id id, const std::vector<Pace>& paces) const {
    Pace pace = line_.ir[id].is<prim::Source>() ? Pace{1, 1} : Pace{};
    for (const Id operand : line_.ir[id].operands) {
      const Pace& own = paces[operand];
      if (own.period == 0) continue;
      pace.period = common_period(id, std::max<std::int64_t>(pace.period, 1), own.period);
      pace.rows = own.rows * (pace.period / own.period);
    }
    return pace;
  }

  /// Returns what to add to the length so that each stride leaves other remainders.
  std::set<std::int64_t> find_period() {
    std::set<std::int64_t> shifts{1};
    std::vector<Pace> paces(line_.ir.size());
    for (Id id = 0; id < line_.ir.size(); ++id) {
      Track& track = line_.tracks[id];
      // A constant takes its length from some value before it.
      track.period = line_.period;
      const Pace read = track.grows() ? pace_read(id, paces) : Pace{};
      if (read.period == 0) continue;
      const std::int64_t units = read.rows * track.grain;
      const std::int64_t steps = track.stride / std::gcd(track.stride, units);
      (void)common_period(id, 1, steps);  // The product below must not overflow.
      paces[id] = {read.period * steps, units / (track.stride / steps)};
      line_.period = common_period(id, line_.period, paces[id].period);
      const std::int64_t fitting = steps + margin_in(line_.ir, line_.tracks, id) % steps;
      for (const std::int64_t step : Ints{1, 2, 3, 4, steps / 2, steps - 1, fitting}) {
        if (step > 0 && step < steps && shifts.size() < most_probes) {
          shifts.insert(step * read.period);
        }
      }
    }
    return shifts;
  }

  /// Checks that each value grows just as its rule says, which a fixed end or a half would not.
  void find_advances() {
    const std::int64_t periods = line_.length / line_.period;
    const Ir later = checked(lower_for(line_.length + periods * line_.period));
    for (Id id = 0; id < later.size(); ++id) {
      Track& track = line_.tracks[id];
      if (!track.grows()) continue;
      const std::int64_t gain = later[id].shape[track.axis] - line_.ir[id].shape[track.axis];
      track.advance = gain / track.outer / periods;
      bool fits = gain > 0 && gain == track.advance * track.outer * periods;
      for (const Id operand : later[id].operands) {
        const Track& read = line_.tracks[operand];
        if (!read.grows() || (read.is_uniform && track.outer > 1)) continue;
        fits = fits && track.advance * track.stride == read.advance * track.grain;
      }
      if (!fits) refuse(later[id], depends_on_length);
      if (track.advance % (line_.period / track.period) != 0) track.period = line_.period;
    }
  }

  /// Pushes must assume the least padding at an end. They may assume the least that is cut there,
  /// since any more is only a remainder of the stride.
  void observe(const Ir& ir, std::int64_t length, bool is_first) {
    for (Id id = 0; id < ir.size(); ++id) {
      Track& track = line_.tracks[id];
      if (!track.grows()) continue;
      if (is_first) track.rows_by_length.clear();
      if (track.is_uniform) track.rows_by_length.emplace_back(length, ir[id].shape[track.axis]);
      const std::int64_t margin = margin_in(ir, line_.tracks, id);
      if (is_first || std::abs(margin) < std::abs(track.margin)) track.margin = margin;
    }
  }

  const Program& program_;
  Situation situation_;
  const std::vector<Signal>& signals_;
  Timeline line_;
  std::optional<Error> first_failure_;
};

}  // namespace

Timeline follow_axis(const Program& program, const Situation& situation,
                     const std::vector<Signal>& signals) {
  return Follower(program, situation, signals).run();
}

Timeline follow_to_end(const Timeline& timeline, const Program& program, const Situation& situation,
                       const std::vector<Signal>& signals, std::int64_t position,
                       std::int64_t length) {
  return Follower(program, situation, signals, timeline).run_to_end(position, length);
}

}  // namespace roost::graph
