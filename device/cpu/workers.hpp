// The threads of a CPU device.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

namespace roost::cpu {

/// The cores that this process may use, or the number in ROOST_THREADS.
unsigned usable_cores();

/// The calling thread works too, and never waits for a thread that has not begun, so a small job
/// loses nothing to threads that are asleep. Each thread starts on the same share of every job,
/// where its cache may still hold the data of the job before, and then helps with the others.
class Workers {
 public:
  /// It must not throw. `worker` is below `size()`, and no two calls share one at a time.
  using Body = absl::FunctionRef<void(std::size_t begin, std::size_t end, unsigned worker)>;

  /// Less work than this is done sooner than another thread would take it.
  static constexpr double least_cycles = 6000;

  explicit Workers(unsigned size) : size_(size), shares_(size > 1 ? size : 0) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  [[nodiscard]] unsigned size() const { return size_; }

  /// Covers 0 to `count` in ranges of `step`.
  void run(std::size_t count, std::size_t step, Body body);
  /// A step for `count` items that take about `cycles` together.
  [[nodiscard]] std::size_t step_for(std::size_t count, double cycles) const;

 private:
  /// The numbers of the ranges that a thread takes first.
  struct alignas(64) Share {
    std::atomic<std::size_t> next = 0;
    std::size_t end = 0;
  };

  void serve(unsigned worker);
  void take_ranges(unsigned worker);
  void announce();

  unsigned size_;
  std::vector<std::thread> threads_;
  std::vector<Share> shares_;
  alignas(64) const Body* body_ = nullptr;
  std::size_t count_ = 0;
  std::size_t step_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<std::size_t> epoch_ = 0;
  alignas(64) std::atomic<unsigned> active_ = 0;
  alignas(64) std::mutex mutex_;
  std::condition_variable announced_;
};

}  // namespace roost::cpu
