// A short busy wait before sleeping, since waking a thread costs as much as a whole small request.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace roost {

/// Whether `ready` came true within `patience`.
template <class Ready>
bool spin_until(Ready ready, std::chrono::microseconds patience = std::chrono::microseconds(100)) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  do {
    // Yielding lets the awaited thread run where cores are scarce.
    std::this_thread::yield();
    if (ready()) return true;
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// A value that one thread sets and another waits for. It may go once `wait` has returned.
template <class T>
class Awaited {
 public:
  void set(T value) {
    const std::lock_guard lock(mutex_);
    value_ = std::move(value);
    is_set_ = true;
    changed_.notify_one();
  }

  [[nodiscard]] bool is_set() const { return is_set_; }

  /// Whether it was set by `deadline`.
  bool wait_until(std::chrono::steady_clock::time_point deadline) {
    if (spin_until([&] { return is_set(); })) return true;
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, deadline, [&] { return is_set(); });
  }

  T wait() {
    spin_until([&] { return is_set(); });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_set(); });
    return std::move(value_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_set_ = false;
  T value_;
};

}  // namespace roost
