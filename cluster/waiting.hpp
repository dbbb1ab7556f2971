// The ways in which a member's flows wait: for a time, an event, or work on another thread.
#pragma once

#include <list>

#include "cluster/loop.hpp"
#include "core/later.hpp"

namespace roost::cluster {

Later<Done> sleep(Loop& loop, Duration time);

/// `work` may throw. If it handles few bytes, it runs here and now.
Later<Done> offload(Loop& loop, std::size_t bytes, std::function<void()> work);

class Signal {
 public:
  explicit Signal(Loop& loop) : loop_(loop) {}

  /// False at the deadline. It may outlive the signal.
  Later<bool> wait(Deadline deadline);
  /// Whether `holds` is true by the deadline. It is asked now, and after each `notify`.
  Later<bool> until(Deadline deadline, std::function<bool()> holds);
  /// Those that wait go on later, in order.
  void notify();

 private:
  struct Waiter {
    Later<bool> woken;
    Loop::Alarm alarm;
  };
  using Waiters = std::list<Waiter>;

  Loop& loop_;
  std::shared_ptr<Waiters> waiters_;
};

/// Waits for all of `steps`, and only then throws the first failure.
template <class T>
Later<std::vector<T>> gather_all(
    std::vector<Later<T>> steps) {  // NOLINT(*-value-param): it owns them
  std::vector<T> results;
  std::exception_ptr thrown;
  for (const Later<T>& step : steps) {
    try {
      T result = co_await step;
      results.push_back(std::move(result));
    } catch (...) {
      if (!thrown) thrown = std::current_exception();
    }
  }
  if (thrown) std::rethrow_exception(thrown);
  co_return results;
}

/// What `step` throws.
template <class T>
Later<Failure> failure_of(Later<T> step) {  // NOLINT(*-value-param): it owns it
  try {
    co_await step;
  } catch (...) {
    co_return current_error();
  }
  co_return std::nullopt;
}

/// Throws a reply that is an error.
template <class T>
T expect(Reply reply) {
  if (const auto* error = std::get_if<Error>(&reply)) throw *error;
  return std::get<T>(std::move(reply));
}

}  // namespace roost::cluster
