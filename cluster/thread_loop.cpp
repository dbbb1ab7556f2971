// A loop on a thread of its own, with the machine's clocks.
#include "cluster/thread_loop.hpp"

#include "core/spin.hpp"
#include "core/threads.hpp"

namespace roost::cluster {
namespace {

constexpr std::size_t most_workers = 8;
constexpr std::chrono::microseconds spin_time{30};

}  // namespace

ThreadLoop::ThreadLoop() : random_(std::random_device()()) {
  const std::lock_guard until_named(mutex_);
  thread_ = start_thread("roost-cluster", [this] { run(); });
  thread_id_ = thread_.get_id();
}

void ThreadLoop::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  stirred_.notify_one();
  thread_.join();
  hired_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadLoop::post(std::function<void()> action) {
  // Under the lock, since the action may be what lets the loop be destroyed.
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(action));
  has_posts_ = true;
  stirred_.notify_one();
}

Loop::Alarm ThreadLoop::at(Deadline time, std::function<void()> action) {
  const Alarms::key_type key{time, ++alarms_made_};
  alarms_->emplace(key, std::move(action));
  return {this, [key, alarms = std::weak_ptr(alarms_)](void*) {
            // The action goes after the map has let it go, as it may own other alarms.
            if (const auto all = alarms.lock()) all->extract(key);
          }};
}

void ThreadLoop::offload(std::function<void()> work, std::function<void()> then) {
  ++offloaded_;
  const std::lock_guard lock(mutex_);
  jobs_.emplace_back([this, work = std::move(work), then = std::move(then)]() mutable {
    std::exchange(work, nullptr)();
    post([this, then = std::exchange(then, nullptr)] {
      --offloaded_;
      then();
    });
  });
  if (jobs_.size() > idle_workers_ && workers_.size() < most_workers) {
    workers_.push_back(start_thread("roost-worker", [this] { this->work(); }));
  }
  hired_.notify_one();
}

void ThreadLoop::run() {
  std::vector<std::function<void()>> taken;
  std::unique_lock lock(mutex_);
  while (true) {
    taken.swap(posted_);
    has_posts_ = false;
    lock.unlock();
    for (auto& action : taken) std::exchange(action, nullptr)();
    ring();
    if (!taken.empty()) spin_until([this] { return has_posts_.load(); }, spin_time);
    taken.clear();
    lock.lock();
    if (has_posts_ || (is_hurried_ && !alarms_->empty())) continue;
    if (is_stopping_ && offloaded_ == 0) break;
    const Deadline look = now() + std::chrono::hours(1);
    stirred_.wait_until(lock,
                        alarms_->empty() ? look : std::min(look, alarms_->begin()->first.first));
  }
  has_stopped_ = true;
}

void ThreadLoop::ring() {
  const Deadline due = is_hurried_ ? Deadline::max() : now();
  // An alarm that sets another must not keep what is posted from its turn.
  for (std::size_t left = alarms_->size(); left > 0; --left) {
    if (alarms_->empty() || alarms_->begin()->first.first > due) return;
    alarms_->extract(alarms_->begin()).mapped()();
  }
}

void ThreadLoop::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_workers_;
    hired_.wait(lock, [this] { return !jobs_.empty() || has_stopped_; });
    --idle_workers_;
    if (jobs_.empty()) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
}

}  // namespace roost::cluster
