// The one thread on which a member's logic runs, and its clocks. A simulation brings its own.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "roost/client.hpp"

namespace roost::cluster {

using Duration = Deadline::duration;

/// What runs on it must be brief, and must not throw. Only `post` may be called from elsewhere.
class Loop {
 public:
  /// Cancels with its scope, which may end inside its own action.
  using Alarm = std::shared_ptr<void>;

  virtual ~Loop() = default;

  /// Never at once, and in the order of posting.
  virtual void post(std::function<void()> action) = 0;
  /// Never at once.
  [[nodiscard]] virtual Alarm at(Deadline time, std::function<void()> action) = 0;
  /// `work`, which must not throw, runs on another thread, and then `then` on this one.
  virtual void offload(std::function<void()> work, std::function<void()> then) = 0;
  /// From now on every alarm is due, so that all that waits comes to an end.
  virtual void hurry() = 0;

  [[nodiscard]] virtual Deadline now() const = 0;
  /// Only for ttls. No guarantee rests on it.
  [[nodiscard]] virtual std::chrono::system_clock::time_point wall_time() const = 0;
  virtual std::uint64_t random() = 0;
};

}  // namespace roost::cluster
