// Counts rows: forward, those that the signal so far decides; back, those that the outputs need.
#include "graph/stream/timeline.hpp"

#include <algorithm>

namespace roost::graph {
namespace {

std::int64_t divide_down(std::int64_t number, std::int64_t by) {
  return number / by - (number % by < 0 ? 1 : 0);
}

std::int64_t divide_up(std::int64_t number, std::int64_t by) {
  return -divide_down(-number, by);
}

/// Only whole rows of the operand are taken, so that a reshape need not cut one.
std::int64_t rows_from(const Track& track, std::int64_t operand_rows) {
  const std::int64_t room =
      std::max<std::int64_t>(operand_rows, 0) * track.grain - track.offset - track.reach;
  return room < 0 ? 0 : (room / track.stride + 1) / track.grain * track.grain;
}

/// Exact where a length that was seen is whole periods away, and otherwise never too many.
std::int64_t uniform_rows(const Timeline& timeline, const Track& track, std::int64_t length) {
  const std::int64_t advance = track.advance / (timeline.period / track.period);
  std::int64_t rows = 0;
  for (const auto& [seen_length, seen_rows] : track.rows_by_length) {
    rows = std::max(rows, seen_rows + divide_down(length - seen_length, track.period) * advance);
  }
  return rows;
}

/// The least of its operands' marks. A uniform one counts only if it is alone.
Marks operand_marks(const Timeline& timeline, const std::vector<Marks>& marks, Id id) {
  std::optional<Marks> uniform;
  std::optional<Marks> varying;
  for (const Id operand : timeline.ir[id].operands) {
    if (!timeline.tracks[operand].grows()) continue;
    std::optional<Marks>& all = timeline.tracks[operand].is_uniform ? uniform : varying;
    const Marks& own = marks[operand];
    all = all ? Marks{std::min(all->least, own.least), std::min(all->known, own.known)} : own;
  }
  return varying ? *varying : uniform.value();
}

void pass_demand(const Timeline& timeline, std::vector<Marks>& marks, Id id) {
  const Track& track = timeline.tracks[id];
  Marks& own = marks[id];
  own.made = divide_up(own.made, track.grain) * track.grain;
  own.first_kept = std::min(own.first_kept, own.made);
  const std::int64_t next = std::max<std::int64_t>(track.first_read(own.made), 0);
  // Rows that it skips are passed at once, so that they do not pile up.
  const std::int64_t end = std::max(next, own.made > 0 ? track.end_of_reads(own.made) : 0);
  for (const Id operand : timeline.ir[id].operands) {
    if (!timeline.tracks[operand].grows() || timeline.tracks[operand].is_uniform) continue;
    Marks& theirs = marks[operand];
    theirs.made = std::max(theirs.made, std::min(theirs.known, end));
    theirs.first_kept = std::min(theirs.first_kept, next);
  }
}

}  // namespace

std::int64_t Track::first_read(std::int64_t first) const {
  return divide_down(first * stride + offset, grain);
}

std::int64_t Track::end_of_reads(std::int64_t end) const {
  return divide_up((end - 1) * stride + offset + reach, grain);
}

std::vector<Marks> marks_at(const Timeline& timeline, std::int64_t length, bool has_ended) {
  const Ir& ir = timeline.ir;
  std::vector<Marks> marks(ir.size());
  for (Id id = 0; id < ir.size(); ++id) {
    const Track& track = timeline.tracks[id];
    if (!track.grows()) continue;
    if (track.is_uniform || ir[id].is<prim::Source>()) {
      const std::int64_t rows = track.is_uniform ? uniform_rows(timeline, track, length) : length;
      marks[id] = {rows, rows, rows, rows};
      continue;
    }
    const Marks given = operand_marks(timeline, marks, id);
    const std::int64_t least = rows_from(track, given.least + track.margin);
    const std::int64_t known = has_ended ? least : std::min(least, rows_from(track, given.known));
    marks[id] = {least, known, 0, known};
  }
  for (const Id output : ir.outputs) marks[output].made = marks[output].known;
  for (Id id = ir.size(); id-- > 0;) {
    const Track& track = timeline.tracks[id];
    if (track.grows() && !track.is_uniform) pass_demand(timeline, marks, id);
  }
  return marks;
}

std::int64_t find_settled(const Timeline& timeline) {
  const std::int64_t periods = timeline.length / timeline.period;
  const auto is_starting = [&](std::int64_t length) {
    const std::vector<Marks> now = marks_at(timeline, length, false);
    const std::vector<Marks> later = marks_at(timeline, length + periods * timeline.period, false);
    for (std::size_t id = 0; id < now.size(); ++id) {
      const std::int64_t gain = periods * timeline.tracks[id].advance;
      for (const auto count : {&Marks::least, &Marks::known, &Marks::made, &Marks::first_kept}) {
        if (now[id].*count + gain != later[id].*count) return true;
      }
    }
    return false;
  };
  std::int64_t low = 0;
  for (std::int64_t high = timeline.length; low < high;) {
    const std::int64_t middle = (low + high) / 2;
    is_starting(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace roost::graph
