// How the axis of a stream runs through a program's primitives, and how far each has come.
#pragma once

#include "graph/lower.hpp"
#include "graph/passes/passes.hpp"

namespace roost::graph {

/// A feed that comes in chunks along an axis.
struct Signal {
  std::size_t feed;
  int axis;
};

/// What is known of one value. Its rows are its indices along the axis that grows with the signal.
struct Track {
  /// Without one, it is the same for every signal.
  int axis = -1;
  /// The rows repeat this often along the axis, as where a product has merged them with a batch.
  std::int64_t outer = 1;

  /// Row `r` reads `reach` units from `r * stride + offset`; a row of an operand is `grain` units.
  std::int64_t stride = 1;
  std::int64_t reach = 1;
  std::int64_t offset = 0;
  std::int64_t grain = 1;
  /// Rows that it adds at the end of its operand; negative if it leaves some out.
  std::int64_t margin = 0;
  /// Rows that it gains in a period of the timeline.
  std::int64_t advance = 0;

  /// All of its rows are one constant, so none is kept, and only their number is followed. That
  /// repeats after `period`, and was seen for some lengths.
  bool is_uniform = false;
  std::int64_t period = 1;
  std::vector<std::pair<std::int64_t, std::int64_t>> rows_by_length;

  [[nodiscard]] bool grows() const { return axis >= 0; }
  /// The operand's rows that rows `first` up to `end` read, which may lie outside the operand.
  [[nodiscard]] std::int64_t first_read(std::int64_t first) const;
  [[nodiscard]] std::int64_t end_of_reads(std::int64_t end) const;
};

struct Timeline {
  /// For a signal of `length`. No window has padding along the stream's axis: a `Concat` has.
  Ir ir;
  std::int64_t length = 0;
  std::vector<Track> tracks;
  /// Of the rows that are kept.
  std::vector<AxisOrder> orders;
  /// From `settled` on, a stream does the same every `period`.
  std::int64_t period = 1;
  std::int64_t settled = 0;

  /// Of the values as they were lowered, which every length must agree on.
  std::vector<int> lowered_axes;
  std::vector<Hash> prints;

  /// The type and shape of each feed but the weights, with -1 for the length; and a hash of those
  /// and the program.
  std::vector<std::pair<DType, Shape>> feeds;
  Hash key{};

  /// The least length at which a stream is as it is at `reached`.
  [[nodiscard]] std::int64_t position_of(std::int64_t reached) const {
    return reached < settled ? reached : settled + (reached - settled) % period;
  }
};

/// Counts of a value's rows.
struct Marks {
  /// It has so many, if the signal ends now.
  std::int64_t least = 0;
  /// So many are the same however the signal goes on.
  std::int64_t known = 0;
  /// So many have been computed: those that the known outputs need.
  std::int64_t made = 0;
  /// The first that will be read again.
  std::int64_t first_kept = 0;
};

/// For each value, after `length` of the signal.
std::vector<Marks> marks_at(const Timeline& timeline, std::int64_t length, bool has_ended);
std::int64_t find_settled(const Timeline& timeline);

// follow.cpp. Both throw `unsupported`, and name the node, if the program cannot stream.

Timeline follow_axis(const Program& program, const Situation& situation,
                     const std::vector<Signal>& signals);
/// The timeline of a signal that ends at `position`, after `length` in all.
Timeline follow_to_end(const Timeline& timeline, const Program& program, const Situation& situation,
                       const std::vector<Signal>& signals, std::int64_t position,
                       std::int64_t length);

// tracks.cpp

[[noreturn]] void refuse_to_stream(const Program& program, std::int32_t step, std::string_view why);

/// Fills in all that a track has up to its `grain`, and `is_uniform`. `axes` has the one that grows
/// in each value.
std::vector<Track> find_tracks(const Program& program, const Ir& ir, const std::vector<int>& axes);
/// The `margin` of a value in `ir`.
std::int64_t margin_in(const Ir& ir, const std::vector<Track>& tracks, Id id);

/// step.cpp. Computes the rows between two sets of marks. Its outputs are the program's, and then
/// the kept rows, one list for each type. Those of the step before are the situation's last feeds.
Ir write_step(const Timeline& timeline, const Situation& situation,
              const std::vector<Marks>& before, const std::vector<Marks>& after);

}  // namespace roost::graph
