// Walks through the kernels once, giving each temporary the tightest gap that is free at the time.
#include <algorithm>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "device/buffer_pool.hpp"
#include "device/portable.hpp"
#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

class Arena {
 public:
  std::size_t take(std::size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(gaps_.find(offset));
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    std::size_t offset = end_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
      offset = gaps_.rbegin()->first;
      remove(std::prev(gaps_.end()));
    }
    end_ = offset + bytes;
    if (end_ > std::size_t{1} << 60)
      fail(ErrorKind::exhausted, "no device holds the intermediates");
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      remove(next);
    }
    if (auto before = gaps_.lower_bound(offset);
        before != gaps_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += before->second;
      remove(before);
    }
    insert(offset, bytes);
  }

  [[nodiscard]] std::size_t bytes() const { return end_; }

 private:
  using Gaps = std::map<std::size_t, std::size_t>;

  void insert(std::size_t offset, std::size_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void remove(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
  }

  Gaps gaps_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t end_ = 0;
};

}  // namespace

std::vector<Lifetime> lifetimes_of(const Draft& draft) {
  std::vector<Lifetime> lifetimes(draft.blocks.size());
  for (std::size_t call = 0; call < draft.calls.size(); ++call) {
    for (const Draft::Argument& argument : draft.calls[call].arguments) {
      if (argument.block < 0 || draft.blocks[argument.block].kind != Block::Kind::scratch) continue;
      Lifetime& life = lifetimes[argument.block];
      life = {draft.blocks[argument.block].bytes, std::min(life.first, call), call};
    }
  }
  return lifetimes;
}

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes) {
  struct Event {
    std::size_t kernel;
    bool is_end;
    std::size_t temporary;

    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].bytes == 0) continue;
    events.insert(events.end(), {{lifetimes[i].first, false, i}, {lifetimes[i].last, true, i}});
  }
  std::ranges::sort(events);

  MemoryPlan plan{std::vector<std::size_t>(lifetimes.size())};
  Arena arena;
  for (const auto [kernel, is_end, i] : events) {
    const std::size_t bytes = round_up(lifetimes[i].bytes, BufferPool::alignment);
    if (is_end) {
      arena.give_back(plan.offsets[i], bytes);
    } else {
      plan.offsets[i] = arena.take(bytes);
    }
  }
  plan.bytes = arena.bytes();
  return plan;
}

}  // namespace roost::graph
