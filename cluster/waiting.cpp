// The ways in which a member's flows wait.
#include "cluster/waiting.hpp"

namespace roost::cluster {
namespace {

constexpr std::size_t few_bytes = std::size_t{64} << 10;

}  // namespace

Later<Done> sleep(Loop& loop, Duration time) {
  const Later<Done> rung;
  const Loop::Alarm alarm = loop.at(loop.now() + time, [rung] { rung.set({}); });
  co_return co_await rung;
}

Later<Done> offload(Loop& loop, std::size_t bytes, std::function<void()> work) {
  Later<Done> done;
  const auto end = [done](const Failure& failure) { failure ? done.fail(*failure) : done.set({}); };
  if (bytes <= few_bytes) {
    end(attempt(work));
  } else {
    const auto failure = std::make_shared<Failure>();
    loop.offload([failure, work = std::move(work)] { *failure = attempt(work); },
                 [failure, end] { end(*failure); });
  }
  return done;
}

Later<bool> Signal::wait(Deadline deadline) {
  if (!waiters_) waiters_ = std::make_shared<Waiters>();
  const auto waiter = waiters_->emplace(waiters_->end());
  waiter->alarm = loop_.at(deadline, [waiters = waiters_, waiter] {
    const Waiter late = std::move(*waiter);
    waiters->erase(waiter);
    late.woken.set(false);
  });
  return waiter->woken;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<bool> Signal::until(Deadline deadline, std::function<bool()> holds) {
  while (!holds()) {
    const bool is_woken = co_await wait(deadline);
    if (!is_woken) co_return holds();
  }
  co_return true;
}

void Signal::notify() {
  if (!waiters_ || waiters_->empty()) return;
  for (Waiter& waiter : *waiters_) waiter.alarm = nullptr;
  loop_.post([waiters = std::exchange(waiters_, nullptr)] {
    for (const Waiter& waiter : *waiters) waiter.woken.set(true);
  });
}

}  // namespace roost::cluster
