// Virtual time and seeded chance, and the loop of one simulated process.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <random>

#include "cluster/loop.hpp"
#include "core/fail.hpp"

namespace roost::cluster::simulation {

using namespace std::chrono_literals;
using Action = std::function<void()>;

class World {
 public:
  using Event = std::pair<Duration, std::uint64_t>;

  World(std::uint64_t seed, bool is_traced) : random_(seed), is_traced_(is_traced) {}

  [[nodiscard]] Duration now() const { return now_; }
  Event after(Duration time, Action action);
  void cancel(const Event& event) { events_.extract(event); }
  /// Whether `holds`, which is asked every tenth of a second, came true in that time.
  bool run_until(Duration time, const std::function<bool()>& holds);
  void run_for(Duration time);
  [[nodiscard]] bool is_idle() const { return events_.empty(); }

  std::uint64_t random() { return random_(); }
  int below(std::size_t count) { return static_cast<int>(random() % count); }
  bool chance(int percent) { return below(100) < percent; }
  Duration between(Duration least, Duration most);
  /// Mostly under `usual`, and now and then a hundred times that.
  Duration delay(Duration usual) { return between(usual / 10, chance(2) ? 100 * usual : usual); }

  [[nodiscard]] bool is_traced() const { return is_traced_; }
  template <class... Values>
  void trace(fmt::format_string<Values...> format, Values&&... values) const {
    if (is_traced_) print(fmt::format(format, std::forward<Values>(values)...));
  }
  /// Notes a broken promise.
  void complain(const std::string& problem);
  [[nodiscard]] const Strings& problems() const { return problems_; }

 private:
  void print(const std::string& line) const;

  std::mt19937_64 random_;
  bool is_traced_;
  Duration now_{};
  std::uint64_t events_made_ = 0;
  std::map<Event, Action> events_;
  Strings problems_;
};

/// Its clock has an origin and a rate of its own. It must outlive the world's events.
class Process final : public Loop {
 public:
  /// Each stands for a thread that feeds the loop. After a pause they wake in any order.
  enum class Inbox : std::uint8_t { loop, network, etcd, engine, clients };

  Process(World& world, int host);

  void post(Action action) override { deliver(Inbox::loop, {}, std::move(action)); }
  Alarm at(Deadline time, Action action) override;
  void offload(Action work, Action then) override;
  void hurry() override;
  [[nodiscard]] Deadline now() const override;
  [[nodiscard]] std::chrono::system_clock::time_point wall_time() const override;
  std::uint64_t random() override { return world.random(); }

  void deliver(Inbox inbox, Duration delay, Action action);
  void stall(Inbox inbox, Duration time);
  void pause(Duration time);
  /// The world's time up to which that inbox has been stalled.
  [[nodiscard]] Duration stalled_until(Inbox inbox) const { return queues_[int(inbox)].opens; }
  [[nodiscard]] bool is_paused() const { return world.now() < stalled_until(Inbox::loop); }

  World& world;
  const int host;
  /// It runs on only to free its memory, and nothing that it does is seen outside.
  bool is_dead = false;

 private:
  struct Queue {
    Duration opens{};
    std::deque<Action> backlog;
  };
  struct Pending {
    World::Event event;
    Action action;
  };

  void take(Inbox inbox, Action action);
  World::Event ring_after(Duration time, std::uint64_t alarm);

  Duration origin_;
  std::int64_t rate_per_mille_;
  bool is_hurried_ = false;
  std::array<Queue, 5> queues_;
  std::uint64_t alarms_made_ = 0;
  std::map<std::uint64_t, Pending> alarms_;
};

}  // namespace roost::cluster::simulation
