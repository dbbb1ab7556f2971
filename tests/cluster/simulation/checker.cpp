// Decides whether what clients saw could have happened one step at a time.
#include "tests/cluster/simulation/checker.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace roost::cluster::simulation {
namespace {

using Indices = std::vector<std::size_t>;

std::optional<Cell> after(const Step& step, Cell cell) {
  if (step.saw != Step::Saw::anything &&
      (cell == step.seen) != (step.saw == Step::Saw::this_cell)) {
    return std::nullopt;
  }
  if (step.did == Step::Did::write) return step.written;
  if (step.did == Step::Did::mark) return Cell{cell.value, step.written.mark};
  return step.did == Step::Did::erase_if_negative && cell.mark < 0 ? Cell() : cell;
}

/// Makes the values that nobody saw all alike, so that it does not matter which of them was
/// written.
void blur_unseen(std::vector<Step>& steps) {
  std::set<std::int64_t> values{0};
  std::set<std::int64_t> marks{0};
  for (const Step& step : steps) {
    values.insert(step.seen.value);
    marks.insert(step.seen.mark);
  }
  constexpr std::int64_t unseen = std::numeric_limits<std::int64_t>::max();
  for (Step& step : steps) {
    auto& [value, mark] = step.written;
    if (!values.contains(value)) value = unseen;
    if (!marks.contains(mark)) mark = mark < 0 ? -unseen : unseen;
  }
}

/// One order of the steps so far.
struct Way {
  Cell cell;
  /// The steps that it has taken ahead of their ends, and those that never end.
  Indices early;
  Indices spent;
};

/// Of two ways that are otherwise alike, the one that has spent less can do all that the other can.
class Ways {
 public:
  explicit Ways(std::size_t width) : width_(width) {}

  bool add(const Way& way) {
    std::vector<Indices>& known = spent_[{way.cell, way.early}];
    const auto is_less = [&](const Indices& other) {
      return std::ranges::includes(way.spent, other);
    };
    if (std::ranges::any_of(known, is_less)) return false;
    std::erase_if(known,
                  [&](const Indices& other) { return std::ranges::includes(other, way.spent); });
    if (known.size() == width_) return false;
    known.push_back(way.spent);
    return true;
  }

  [[nodiscard]] std::deque<Way> all() const {
    std::deque<Way> ways;
    for (const auto& [key, known] : spent_) {
      for (const Indices& spent : known) ways.push_back({key.first, key.second, spent});
    }
    return ways;
  }

 private:
  std::size_t width_;
  std::map<std::pair<Cell, Indices>, std::vector<Indices>> spent_;
};

/// All that can become of `ways` by taking some of the `open` steps, and last the one that ends.
std::deque<Way> take_up_to(std::size_t ending, const std::vector<Step>& steps, const Indices& open,
                           std::deque<Way> ways, std::size_t width) {
  Ways tried(width);
  Ways found(width);
  for (; !ways.empty(); ways.pop_front()) {
    Way& way = ways.front();
    if (std::erase(way.early, ending) > 0) {
      found.add(way);
      continue;
    }
    // Of the endless steps that would do the same for ever, only the first need be tried.
    std::set<std::tuple<Step::Saw, Cell, Step::Did, Cell>> kinds;
    for (const std::size_t index : open) {
      const Step& step = steps[index];
      const bool is_endless = step.ended == never;
      const std::optional<Cell> cell = after(step, way.cell);
      if (!cell || std::ranges::binary_search(is_endless ? way.spent : way.early, index)) continue;
      if (is_endless && !kinds.emplace(step.saw, step.seen, step.did, step.written).second)
        continue;
      Way next{*cell, way.early, way.spent};
      Indices& taken = is_endless ? next.spent : next.early;
      taken.insert(std::ranges::upper_bound(taken, index), index);
      if ((!is_endless || *cell != way.cell) && tried.add(next)) ways.push_back(std::move(next));
    }
  }
  return found.all();
}

/// It follows at most `width` ways that differ only in what they have spent.
std::optional<Step> search(const std::vector<Step>& steps, std::size_t width) {
  std::multimap<std::uint64_t, std::size_t> ends;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].ended != never) ends.emplace(steps[i].ended, i);
  }
  std::deque<Way> ways(1);
  Indices open;
  std::size_t begun = 0;
  for (const auto& [time, ending] : ends) {
    while (begun < steps.size() && steps[begun].began < time) open.push_back(begun++);
    ways = take_up_to(ending, steps, open, std::move(ways), width);
    if (ways.empty()) return steps[ending];
    std::erase(open, ending);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Step> first_unexplained(std::vector<Step> steps) {
  std::ranges::sort(steps, {}, &Step::began);
  blur_unseen(steps);
  // Any order that is found will do, and a narrow search nearly always finds one.
  if (!search(steps, 2) || !search(steps, 16)) return std::nullopt;
  return search(steps, 256);
}

std::optional<RingStep> first_unexplained(const std::vector<RingStep>& steps) {
  std::vector<std::int64_t> all;
  std::set<std::int64_t> appended;
  for (const RingStep& step : steps) {
    if (step.is_read && step.values.size() > all.size()) all = step.values;
    if (!step.is_read) appended.insert(step.values[0]);
  }
  // The longest read fixes the order: append i has place 2i + 1, and a read of n values 2n.
  std::vector<std::size_t> places;
  for (const RingStep& step : steps) {
    const std::set<std::int64_t> values(step.values.begin(), step.values.end());
    if (step.is_read &&
        (values.size() < step.values.size() || !std::ranges::includes(appended, values) ||
         !std::equal(step.values.begin(), step.values.end(), all.begin()))) {
      return step;
    }
    places.push_back(step.is_read ? 2 * values.size()
                                  : 2 * (std::ranges::find(all, step.values[0]) - all.begin()) + 1);
  }
  for (std::size_t later = 0; later < steps.size(); ++later) {
    for (std::size_t earlier = 0; earlier < steps.size(); ++earlier) {
      if (steps[earlier].ended < steps[later].began && places[earlier] > places[later]) {
        return steps[later];
      }
    }
  }
  return std::nullopt;
}

}  // namespace roost::cluster::simulation
