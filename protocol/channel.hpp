// Shares one connection among threads, and replaces it when it is lost.
//
// A hop between threads costs as much as a round trip, so the connection has no fixed thread. A
// blocking caller that finds it idle drives it; otherwise a background thread does.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "protocol/link.hpp"
#include "protocol/members.hpp"

namespace roost::protocol {

class Channel {
 public:
  explicit Channel(const std::vector<Route>& routes) : members_(routes) {}

  void submit(Job job);

  /// Sets the job's `done` itself.
  Reply call(Job job, const std::function<bool()>& interrupted);

  /// The body of the background thread, which returns once the channel is closed and idle.
  void work();

  void close();

 private:
  enum class Driver { nobody, caller, background };
  using Lock = std::unique_lock<std::mutex>;

  bool enqueue(Lock& lock, Job& job);
  void summon();
  void release();
  [[nodiscard]] bool idle() const;
  template <class Finished>
  void drive(Lock& lock, Deadline until, Finished finished);
  void start_taken();
  void run();

  std::mutex mutex_;
  std::condition_variable turn_;
  Driver driver_ = Driver::nobody;
  std::thread::id driving_thread_;
  std::vector<Job> queue_;
  std::vector<std::uint64_t> interrupts_;
  std::uint64_t next_ticket_ = 0;
  std::atomic<std::size_t> pending_ = 0;  // Raised only under the lock.
  bool closed_ = false;

  // These belong to the driver.
  Members members_;
  Loop loop_;
  std::optional<Link> link_;
  std::vector<Job> taken_;
  std::optional<Deadline> patience_ends_;
};

}  // namespace roost::protocol
