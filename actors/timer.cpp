// Runs brief actions at their times, on one thread that sleeps in between.
#include "actors/timer.hpp"

#include "actors/inside_node.hpp"

namespace roost {

Timer::Alarm Timer::set(Deadline time, std::function<void()> action) {
  std::unique_lock lock(mutex_);
  const std::pair key(time, ++alarms_);
  actions_.emplace(key, std::move(action));
  if (time < wakes_at_) {
    wakes_at_ = time;
    changed_.notify_one();
  }
  lock.unlock();
  return {this, [key](Timer* timer) {
            const std::lock_guard cancelling(timer->mutex_);
            timer->actions_.erase(key);
          }};
}

void Timer::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Timer::run() {
  const InsideNode inside;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    const Deadline now = Deadline::clock::now();
    const Deadline next = actions_.empty() ? Deadline::max() : actions_.begin()->first.first;
    if (next > now) {
      // A cancelled alarm's time is kept, or each new request would have to wake this thread.
      wakes_at_ = wakes_at_ > now ? std::min(wakes_at_, next) : next;
      changed_.wait_until(lock, Deadline(wakes_at_));
      continue;
    }
    auto due = actions_.extract(actions_.begin());
    lock.unlock();
    std::exchange(due.mapped(), nullptr)();
    lock.lock();
  }
}

}  // namespace roost
