// A loop on a thread of its own, with the machine's clocks.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "cluster/loop.hpp"

namespace roost::cluster {

class ThreadLoop final : public Loop {
 public:
  ThreadLoop();
  ThreadLoop(const ThreadLoop&) = delete;
  ThreadLoop& operator=(const ThreadLoop&) = delete;
  ~ThreadLoop() override { stop(); }

  /// Returns once nothing is posted, offloaded or due. What is posted later never runs.
  void stop();
  [[nodiscard]] bool is_this_thread() const { return std::this_thread::get_id() == thread_id_; }

  void post(std::function<void()> action) override;
  Alarm at(Deadline time, std::function<void()> action) override;
  void offload(std::function<void()> work, std::function<void()> then) override;
  void hurry() override { is_hurried_ = true; }

  [[nodiscard]] Deadline now() const override { return Deadline::clock::now(); }
  [[nodiscard]] std::chrono::system_clock::time_point wall_time() const override {
    return std::chrono::system_clock::now();
  }
  std::uint64_t random() override { return random_(); }

 private:
  using Alarms = std::map<std::pair<Deadline, std::uint64_t>, std::function<void()>>;

  void run();
  void ring();
  void work();

  std::mutex mutex_;
  std::condition_variable stirred_;
  std::vector<std::function<void()>> posted_;
  std::atomic<bool> has_posts_ = false;
  std::condition_variable hired_;
  std::deque<std::function<void()>> jobs_;
  std::size_t idle_workers_ = 0;
  bool is_stopping_ = false;
  bool has_stopped_ = false;

  // These belong to the loop's thread.
  std::shared_ptr<Alarms> alarms_ = std::make_shared<Alarms>();
  std::uint64_t alarms_made_ = 0;
  std::size_t offloaded_ = 0;
  bool is_hurried_ = false;
  std::mt19937_64 random_;
  std::vector<std::thread> workers_;

  std::thread thread_;
  std::thread::id thread_id_;
};

}  // namespace roost::cluster
