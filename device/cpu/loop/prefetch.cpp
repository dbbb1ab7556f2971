// Has a program ask for the next tile's memory while it computes this one. Otherwise the first step
// of each tile would wait for memory, and memory would idle during the others.
#include "device/cpu/loop/prefetch.hpp"

#include <algorithm>
#include <cstdlib>

#include "device/portable.hpp"

namespace roost::cpu {
namespace {

constexpr std::int64_t line_bytes = 64;
/// For each thread. Less is likely to be in its second cache.
constexpr double cached_bytes = 1 << 20;

/// Runs of memory, `view.pitch` apart and `view.step` bytes long.
struct Runs {
  View view;
  std::int64_t count;
};

void prefetch_runs(const Step& step, const Frame& frame) {
  const View& view = step.in[0];
  const Elements<char> runs{frame.next_address(view), view.pitch, 1};
  for (std::int64_t run = 0; run < step.number; ++run) {
    for (std::int64_t x = 0; x < view.step; x += line_bytes)
      __builtin_prefetch(runs.at(run, x), 0, 2);
  }
}

/// The size of what an access covers in the whole loop, or 0 if it comes back to its elements.
double streamed_bytes(const kernel::Loop& loop, const kernel::Instruction& access) {
  double points = 1;
  double reach = 1;
  for (std::size_t axis = 0; axis < loop.extents.size(); ++axis) {
    const auto extent = static_cast<double>(loop.extents[axis]);
    points *= extent;
    reach += std::abs(static_cast<double>(access.strides[axis])) * (extent - 1);
  }
  return points <= reach ? points * static_cast<double>(size_of(access.dtype)) : 0;
}

std::optional<Runs> runs_of(const Access& access, const Tiling& tiling) {
  const std::int64_t size = size_of(access.instruction->dtype);
  const View& view = access.view;
  if (view.step != size && view.pitch != size) return std::nullopt;
  const Runs runs = view.step == size
                        ? Runs{{view.base, 0, view.pitch, tiling.width * size}, tiling.height}
                        : Runs{{view.base, 0, view.step, tiling.height * size}, tiling.width};
  if (runs.view.pitch != runs.view.step) return runs;
  return Runs{{view.base, 0, 0, runs.view.step * runs.count}, 1};
}

std::int64_t blocks_of(const Step& step, const Tiling& tiling) {
  if (step.form == Form::flat) return tiling.height * tiling.width / block;
  if (step.form == Form::full) return tiling.height * ceil_div(tiling.width, block);
  return step.form == Form::row && tiling.height == 1 ? tiling.width / block : 0;
}

/// Gives each of `runs` to some maps, and each map a piece of its run that suits its length.
void spread_over_maps(const std::vector<Runs>& runs, std::vector<Step*> maps,
                      const Tiling& tiling) {
  std::ranges::stable_sort(maps, std::greater(), &Step::cycles);
  std::vector<double> cycles(runs.size());
  std::vector<std::size_t> chosen;
  for (const Step* map : maps) {
    chosen.push_back(std::ranges::min_element(cycles) - cycles.begin());
    cycles[chosen.back()] += map->cycles;
  }
  for (std::size_t run = 0; run < runs.size(); ++run) {
    std::int64_t done_bytes = 0;
    // Back in the order of the steps, so that addresses rise.
    std::vector<Step*> mine;
    for (std::size_t i = 0; i < maps.size(); ++i) {
      if (chosen[i] == run) mine.push_back(maps[i]);
    }
    std::ranges::sort(mine);
    for (Step* map : mine) {
      const std::int64_t blocks = blocks_of(*map, tiling);
      const double bytes = static_cast<double>(runs[run].view.step) * map->cycles / cycles[run];
      const std::int64_t step = ceil_div(static_cast<std::int64_t>(bytes), blocks);
      map->ahead = {runs[run].view.base, done_bytes, 0, step};
      done_bytes += step * blocks;
    }
  }
}

void add_to_list(const std::vector<Runs>& all, const Tiling& tiling, Steps& steps) {
  std::vector<Step*> maps;
  for (Step& step : steps) {
    if (step.is_map && blocks_of(step, tiling) > 0) maps.push_back(&step);
  }
  std::vector<Runs> single;
  Steps bursts;
  for (const Runs& runs : all) {
    if (runs.count == 1 && single.size() < maps.size()) {
      single.push_back(runs);
    } else if (runs.count > 1) {
      // The processor follows a single run by itself, but not many short ones.
      bursts.push_back({.function = prefetch_runs, .in = {runs.view}, .number = runs.count});
    }
  }
  // A lone step already overlaps its memory with its arithmetic.
  if (steps.size() > 1 && !single.empty()) spread_over_maps(single, std::move(maps), tiling);
  steps.insert(steps.begin(), bursts.begin(), bursts.end());
}

}  // namespace

void add_prefetches(const kernel::Loop& loop, const std::vector<Access>& accesses, unsigned threads,
                    Program& program) {
  double bytes = 0;
  for (const Access& access : accesses) bytes += streamed_bytes(loop, *access.instruction);
  if (bytes <= cached_bytes * threads) return;

  std::vector<std::vector<Runs>> lists(program.lists.size());
  for (const Access& access : accesses) {
    const std::optional<Runs> runs = runs_of(access, program.tiling);
    if (runs && streamed_bytes(loop, *access.instruction) > 0) lists[access.list].push_back(*runs);
  }
  for (std::size_t list = Program::before(0); list < lists.size(); ++list) {
    add_to_list(lists[list], program.tiling, program.lists[list]);
  }
}

}  // namespace roost::cpu
