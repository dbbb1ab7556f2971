// How the points of a loop are shared out among blocks, threads and registers.
#include "device/cuda/recipes/loop_schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "device/portable.hpp"

namespace roost::cuda {
namespace {

using kernel::Instruction;
using Code = Instruction::Code;
using Kind = Schedule::Kind;

constexpr int block_threads = 256;
/// Memory moves in sectors of this size.
constexpr double sector_bytes = 32;
constexpr int vector_bytes = 16;

int power_of_two(std::int64_t least, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min(least, most)));
}

/// 1, 2, 3, 4, 6, 8, 12 and so on, so that few kernels serve all lengths.
int rounded_slots(std::int64_t least) {
  const int power = power_of_two(least, least);
  return power / 4 * 3 >= least ? power / 4 * 3 : power;
}

std::int64_t count_of(const Schedule& s, std::size_t begin, std::size_t end) {
  std::int64_t count = 1;
  for (std::size_t axis = begin; axis < end; ++axis) count *= s.extent(axis);
  return count;
}

/// The bytes that move for each point if threads lie along `axis`. Without reductions only stores
/// count, as loads can go through tiles.
double cost_along(const Schedule& s, std::size_t axis) {
  const auto length = static_cast<double>(count_of(s, s.leading(), s.loop.extents.size()));
  double cost = 0;
  for (std::size_t i = 0; i < s.loop.body.size(); ++i) {
    const Instruction& access = s.loop.body[i];
    const bool is_load = access.code == Code::load;
    if (!is_access(access) || (is_load && s.passes == 1)) continue;
    const bool jumps =
        is_load && access.in[0] != Instruction::none && s.facts[access.in[0]].varies_along(axis);
    const double step = std::abs(static_cast<double>(access.strides[axis])) * size_of(access.dtype);
    const double bytes = jumps ? sector_bytes : std::min(step, sector_bytes);
    cost += s.facts[i].axes >> s.leading() != 0 ? bytes : bytes / length;
  }
  return cost;
}

/// Moves `axis` to just before `end`.
void move_axis(Schedule& s, std::size_t axis, std::size_t end) {
  const auto rotate = [&](std::vector<std::int64_t>& list) {
    if (list.empty()) return;
    std::rotate(list.begin() + axis, list.begin() + axis + 1, list.begin() + end);
  };
  rotate(s.loop.extents);
  for (Instruction& instruction : s.loop.body) rotate(instruction.strides);
  s.facts = facts_of(s.loop);
}

/// Puts the cheapest of some axes last among them, and returns its cost.
double order_axes(Schedule& s, std::size_t begin, std::size_t end) {
  if (begin == end) return INFINITY;
  std::size_t best = begin;
  for (std::size_t axis = begin + 1; axis < end; ++axis) {
    if (cost_along(s, axis) <= cost_along(s, best)) best = axis;
  }
  move_axis(s, best, end);
  return cost_along(s, end - 1);
}

/// Takes the longest vector that fits the axis and that some load or store can move at once.
void choose_vector(Schedule& s, std::size_t axis, const Target& target) {
  s.vector_axis = axis;
  if (axis < s.loop.extents.size()) {
    std::size_t element_bytes = 2;
    for (const Instruction& access : s.loop.body) {
      if (is_access(access) && access.strides[axis] == 1) {
        element_bytes = std::max(element_bytes, size_of(access.dtype));
      }
    }
    const auto gains = [&](const Instruction& access) { return s.moves_vectors(access, target); };
    s.vector = vector_bytes / element_bytes;
    while (s.vector > 1 &&
           (s.loop.extents[axis] % s.vector != 0 || std::ranges::none_of(s.loop.body, gains))) {
      // Pairs gain too little to be worth kernels of their own.
      s.vector = s.vector > 4 ? 4 : 1;
    }
  }
  s.rows = count_of(s, 0, s.leading());
  s.length = count_of(s, s.leading(), s.loop.extents.size());
}

/// What fits a thread's registers, and keeps a long body quick to compile.
int most_slots(const Schedule& s) {
  return std::clamp<int>(2048 / (s.loop.body.size() + 1), 8, 32) / s.vector;
}

/// Enough loads in flight to hide the latency of memory.
int usual_slots(const Schedule& s) {
  return std::min(s.vector > 1 ? 4 : 8, most_slots(s));
}

bool choose_tiles(Schedule& s) {
  const std::size_t rank = s.loop.extents.size();
  const auto is_long = [&](std::size_t axis) { return s.loop.extents[axis] >= Schedule::tile / 2; };
  if (rank < 2 || !is_long(rank - 1)) return false;
  for (const Instruction& load : s.loop.body) {
    if (load.code != Code::load || load.in[0] != Instruction::none) continue;
    if (std::abs(load.strides.back()) <= 1) continue;
    for (std::size_t axis = 0; axis + 1 < rank; ++axis) {
      if (std::abs(load.strides[axis]) != 1 || !is_long(axis)) continue;
      s.loop.reduced = 2;
      move_axis(s, axis, rank - 1);
      return true;
    }
  }
  return false;
}

void schedule_elements(Schedule& s, const Target& target) {
  const std::size_t rank = s.loop.extents.size();
  s.loop.reduced = rank;
  s.lanes = block_threads;
  order_axes(s, 0, rank);
  if (choose_tiles(s)) {
    s.kind = Kind::tiles;
    choose_vector(s, rank, target);
    s.slots = Schedule::tile * Schedule::tile / block_threads;
    s.parts =
        ceil_div(s.extent(rank - 2), Schedule::tile) * ceil_div(s.extent(rank - 1), Schedule::tile);
  } else {
    choose_vector(s, rank - 1, target);
    s.slots = std::max(4 / s.vector, 1);
    s.parts = ceil_div(s.length, s.lanes * s.slots);
  }
}

void schedule_rows(Schedule& s, const Target& target) {
  s.kind = Kind::rows;
  choose_vector(s, s.loop.extents.size() - 1, target);
  const bool pays_to_hold = s.passes > 2 && s.length > block_threads * most_slots(s);
  s.lanes =
      power_of_two(ceil_div(s.length, usual_slots(s)), block_threads << (pays_to_hold ? 1 : 0));
  // Two vectors fill a sector.
  if (s.vector > 1 && s.length > 1) s.lanes = std::max(s.lanes, 2);
  s.threads = s.lanes > 32 ? s.lanes : block_threads / 2;
}

void schedule_columns(Schedule& s, const Target& target) {
  s.kind = Kind::columns;
  choose_vector(s, s.leading() - 1, target);
  const std::int64_t processors = target.gpu.processors;
  if (s.is_window || s.length <= 32 || s.rows >= 1024 * processors) {
    s.threads = block_threads / 2;
  } else {
    s.gap = power_of_two(s.rows, s.vector > 1 && s.rows < 32 * processors ? 8 : 32);
    s.lanes = block_threads / s.gap;
  }
}

void choose_slots_and_parts(Schedule& s, const Gpu& gpu) {
  const std::int64_t share = ceil_div(s.length, s.lanes);
  if (s.is_window && share <= 3 * most_slots(s)) {
    s.slots = share;
  } else if (share <= most_slots(s)) {
    s.slots = rounded_slots(share);
  } else {
    s.is_held = false;
    s.slots = usual_slots(s);
    const std::int64_t resident_blocks = std::int64_t{gpu.processors} * 2048 / s.threads;
    // A part must be worth its launch, and every block folds the results of all.
    const std::int64_t parts = std::min(
        {resident_blocks / s.row_blocks(), share / s.slots / 2, 16 * std::int64_t{s.lanes}});
    if (parts >= 4) s.parts = parts;
  }
}

void schedule_reductions(Schedule& s, const Target& target) {
  const std::size_t rank = s.loop.extents.size();
  const double down = order_axes(s, 0, s.leading());
  const double along = order_axes(s, s.leading(), rank);
  s.is_window = s.leading() > 0 && s.loop.reduced > 1 && count_of(s, s.leading(), rank) <= 64;
  if (!s.is_window && along < down) {
    schedule_rows(s, target);
  } else {
    schedule_columns(s, target);
  }
  choose_slots_and_parts(s, target.gpu);
}

}  // namespace

std::int64_t Schedule::row_blocks() const {
  return ceil_div(rows, threads / lanes);
}

bool Schedule::moves_vectors(const Instruction& access, const Target& target) const {
  if (vector == 1 || !is_access(access) || !target.aligns(access.argument, access.dtype, vector)) {
    return false;
  }
  for (std::size_t axis = 0; axis < loop.extents.size(); ++axis) {
    const std::int64_t stride = access.strides[axis];
    if (axis == vector_axis ? stride != 1 : stride % vector != 0) return false;
  }
  if (access.code == Code::store || access.in[0] == Instruction::none) return true;
  const Facts& offset = facts[access.in[0]];
  return !offset.varies_along(vector_axis) && offset.zeros >= std::countr_zero<unsigned>(vector);
}

bool Schedule::is_crosswise(const Instruction& load) const {
  return kind == Kind::tiles && load.in[0] == Instruction::none &&
         std::abs(load.strides[leading()]) == 1 && std::abs(load.strides.back()) > 1;
}

Schedule schedule_of(const kernel::Loop& loop, const Target& target) {
  Schedule s{.loop = loop, .facts = facts_of(loop)};
  for (const Facts& facts : s.facts) s.passes = std::max(s.passes, facts.pass + 1);
  if (s.passes == 1) {
    schedule_elements(s, target);
  } else {
    schedule_reductions(s, target);
  }
  // Half the range is left for the threads past the end.
  s.is_wide = std::max({s.rows * (s.kind == Kind::tiles ? s.parts : 1), s.length}) >
                  INT32_MAX / 2 / s.vector ||
              std::ranges::any_of(s.loop.body, [&](const Instruction& access) {
                return is_access(access) && reach_of(s.loop, access.strides) > INT32_MAX;
              });
  return s;
}

std::string to_string(const Schedule& s) {
  if (s.kind == Kind::tiles) return "transposing tiles";
  std::string text = s.kind == Kind::elements ? "elementwise"
                     : s.lanes == 1           ? "a thread for each row"
                                              : fmt::format("{} threads for each {}", s.lanes,
                                                  s.kind == Kind::rows ? "row" : "column");
  if (s.is_split()) text += fmt::format(" in each of {} parts", s.parts);
  if (s.passes > 1 && s.is_held) text += ", in registers";
  if (s.vector > 1) text += fmt::format(", vectors of {}", s.vector);
  return text;
}

}  // namespace roost::cuda
