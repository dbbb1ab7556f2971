// Runs brief actions at their times, on one thread that sleeps in between.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "roost/client.hpp"

namespace roost {

/// Unlike CAF's clock, it forgets an alarm that is cancelled, as nearly every deadline's is.
class Timer {
 public:
  /// Cancels with its scope, unless the action has begun. It must go before its timer.
  using Alarm = std::shared_ptr<void>;

  Timer() : thread_([this] { run(); }) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { stop(); }

  [[nodiscard]] Alarm set(Deadline time, std::function<void()> action);

  /// Waits for an action that has begun, and begins no more.
  void stop();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<Deadline, std::uint64_t>, std::function<void()>> actions_;
  std::uint64_t alarms_ = 0;
  Deadline wakes_at_ = Deadline::max();
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace roost
