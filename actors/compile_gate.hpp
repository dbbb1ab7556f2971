// Bounds the threads that compile.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>

namespace roost {

/// Work with the same key takes turns, since the first probably makes what the others need. So a
/// crowd that wants one new plan takes one thread, and keys are served in rotation.
class CompileGate {
 public:
  static constexpr std::size_t most_at_once = 4;

  /// Calls `start`, perhaps at once. `leave` must follow, but not from within it.
  void enter(std::uint64_t key, std::function<void()> start) {
    auto& same = waiting_[key];
    same.push_back(std::move(start));
    if (same.size() == 1) ready_.push_back(key);
    admit();
  }

  void leave(std::uint64_t key) {
    --at_work_;
    auto& same = waiting_.at(key);
    same.pop_front();
    same.empty() ? void(waiting_.erase(key)) : ready_.push_back(key);
    admit();
  }

 private:
  void admit() {
    while (at_work_ < most_at_once && !ready_.empty()) {
      const auto start = std::move(waiting_.at(ready_.front()).front());
      ready_.pop_front();
      ++at_work_;
      start();
    }
  }

  /// The first of each is at work, unless its key is among the `ready_`.
  std::map<std::uint64_t, std::deque<std::function<void()>>> waiting_;
  std::deque<std::uint64_t> ready_;
  std::size_t at_work_ = 0;
};

}  // namespace roost
