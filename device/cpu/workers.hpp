// The threads of a CPU device.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace roost::cpu {

/// The cores that this process may use, or the number in ROOST_THREADS.
unsigned usable_cores();

/// The calling thread works too, and never waits for a thread that has not begun, so a small job
/// loses nothing to threads that are asleep.
class Workers {
 public:
  /// It must not throw. `worker` is below `size()`, and no two calls share one at a time.
  using Body = std::function<void(std::size_t begin, std::size_t end, unsigned worker)>;

  explicit Workers(unsigned size) : size_(size) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  [[nodiscard]] unsigned size() const { return size_; }

  /// Covers 0 to `count` in ranges of `step`.
  void run(std::size_t count, std::size_t step, const Body& body);

 private:
  void serve(unsigned worker);
  void take_ranges(unsigned worker);
  void announce();

  unsigned size_;
  std::vector<std::thread> threads_;
  const Body* body_ = nullptr;
  std::size_t count_ = 0;
  std::size_t step_ = 0;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<unsigned> active_ = 0;
  std::atomic<std::size_t> epoch_ = 0;
  std::mutex mutex_;
  std::condition_variable announced_;
};

}  // namespace roost::cpu
