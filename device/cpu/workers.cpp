// The threads of a CPU device.
#include "device/cpu/workers.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "core/fail.hpp"
#include "core/spin.hpp"
#include "core/text.hpp"

namespace roost::cpu {

unsigned usable_cores() {
  if (const char* setting = std::getenv("ROOST_THREADS")) {
    char* end = nullptr;
    const auto threads = std::strtol(setting, &end, 10);
    if (*end != 0 || threads < 1 || threads > CPU_SETSIZE) {
      invalid("ROOST_THREADS is {}; use 1 to {}", quote(setting), CPU_SETSIZE);
    }
    return threads;
  }
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : std::thread::hardware_concurrency();
}

Workers::~Workers() {
  stopping_ = true;
  announce();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::run(std::size_t count, std::size_t step, const Body& body) {
  body_ = &body;
  count_ = count;
  step_ = step;
  next_ = 0;
  if (count > step && size_ > 1) {
    while (threads_.size() + 1 < size_) {
      threads_.emplace_back(&Workers::serve, this, threads_.size() + 1);
    }
    open_ = true;
    announce();
  }
  take_ranges(0);
  open_ = false;
  while (active_ != 0) std::this_thread::yield();
}

void Workers::serve(unsigned worker) {
  for (std::size_t seen = 0; !stopping_;) {
    const auto news = [&] { return epoch_ != seen || stopping_; };
    if (!spin_until(news)) {
      std::unique_lock lock(mutex_);
      announced_.wait(lock, news);
    }
    seen = epoch_;
    ++active_;
    if (open_) take_ranges(worker);
    --active_;
  }
}

void Workers::take_ranges(unsigned worker) {
  for (std::size_t begin = next_.fetch_add(step_); begin < count_; begin = next_.fetch_add(step_)) {
    (*body_)(begin, std::min(count_, begin + step_), worker);
  }
}

void Workers::announce() {
  {
    const std::lock_guard lock(mutex_);
    ++epoch_;
  }
  announced_.notify_all();
}

}  // namespace roost::cpu
