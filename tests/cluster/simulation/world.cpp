// Virtual time and seeded chance, and the loop of one simulated process.
#include "tests/cluster/simulation/world.hpp"

namespace roost::cluster::simulation {
namespace {

constexpr int most_events_at_once = 200'000;

}  // namespace

World::Event World::after(Duration time, Action action) {
  const Event event{now_ + std::max(time, Duration()), ++events_made_};
  events_.emplace(event, std::move(action));
  return event;
}

void World::run_for(Duration time) {
  const Duration end = now_ + time;
  for (int at_once = 0; !events_.empty() && events_.begin()->first.first <= end; ++at_once) {
    const auto event = events_.extract(events_.begin());
    if (std::exchange(now_, event.key().first) != event.key().first) at_once = 0;
    if (at_once == most_events_at_once) fail(ErrorKind::internal, "a member spins");
    event.mapped()();
  }
  now_ = end;
}

bool World::run_until(Duration time, const std::function<bool()>& holds) {
  for (const Duration end = now_ + time; !holds(); run_for(100ms)) {
    if (now_ >= end) return false;
  }
  return true;
}

Duration World::between(Duration least, Duration most) {
  return least + Duration(random() % ((most - least).count() + 1));
}

void World::complain(const std::string& problem) {
  trace("PROBLEM {}", problem);
  problems_.push_back(problem);
}

void World::print(const std::string& line) const {
  fmt::print("{:10.6f} {}\n", Seconds(now_).count(), line);
}

Process::Process(World& world, int host)
    : world(world),
      host(host),
      origin_(world.between(1s, 1000s)),
      rate_per_mille_(950 + world.below(101)) {}

Deadline Process::now() const {
  return Deadline(origin_ + world.now() * rate_per_mille_ / 1000);
}

std::chrono::system_clock::time_point Process::wall_time() const {
  return std::chrono::system_clock::time_point(world.now() + 24h);
}

Loop::Alarm Process::at(Deadline time, Action action) {
  const std::uint64_t alarm = ++alarms_made_;
  const bool is_due = is_hurried_ || time <= now();
  const Duration left = is_due ? 0ns : (time - now()) * 1000 / rate_per_mille_ + 3ns;
  alarms_[alarm] = {ring_after(left, alarm), std::move(action)};
  return {this, [this, alarm](void*) {
            if (const auto pending = alarms_.extract(alarm)) world.cancel(pending.mapped().event);
          }};
}

World::Event Process::ring_after(Duration time, std::uint64_t alarm) {
  return world.after(time, [this, alarm] {
    take(Inbox::loop, [this, alarm] {
      if (const auto pending = alarms_.extract(alarm)) pending.mapped().action();
    });
  });
}

void Process::offload(Action work, Action then) {
  deliver(Inbox::loop, world.delay(1ms), [work = std::move(work), then = std::move(then)] {
    work();
    then();
  });
}

void Process::hurry() {
  is_hurried_ = true;
  for (auto& [alarm, pending] : alarms_) {
    world.cancel(std::exchange(pending.event, ring_after({}, alarm)));
  }
}

void Process::deliver(Inbox inbox, Duration delay, Action action) {
  world.after(delay, [this, inbox, action = std::move(action)]() mutable {
    take(inbox, std::move(action));
  });
}

void Process::take(Inbox inbox, Action action) {
  Queue& queue = queues_[int(inbox)];
  if (world.now() >= queue.opens && queue.backlog.empty()) return action();
  queue.backlog.push_back(std::move(action));
}

void Process::stall(Inbox inbox, Duration time) {
  Queue& queue = queues_[int(inbox)];
  queue.opens = std::max(queue.opens, world.now() + time);
  world.after(time, [this, &queue] {
    if (world.now() < queue.opens) return;
    for (const Action& action : std::exchange(queue.backlog, {})) action();
  });
}

void Process::pause(Duration time) {
  stall(Inbox::loop, time);
  for (const Inbox inbox : {Inbox::network, Inbox::etcd, Inbox::engine, Inbox::clients}) {
    stall(inbox, time + world.delay(20ms));
  }
}

}  // namespace roost::cluster::simulation
