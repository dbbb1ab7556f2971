// An etcd that does all that cluster/etcd.hpp allows.
#include "tests/cluster/simulation/etcd.hpp"

namespace roost::cluster::simulation {

Snapshot EtcdServer::load(const std::string& prefix) const {
  Snapshot snapshot{revision_};
  for (const auto& [key, stored] : keys_) {
    if (key.starts_with(prefix)) snapshot.keys.push_back(stored.first);
  }
  return snapshot;
}

Revision EtcdServer::modified(const std::string& key) const {
  return keys_.contains(key) ? keys_.at(key).first.modified : 0;
}

std::optional<Revision> EtcdServer::commit(const std::vector<Guard>& guards,
                                           const std::vector<Edit>& edits) {
  for (const Guard& guard : guards) {
    if (modified(guard.key) != guard.modified) return std::nullopt;
  }
  for (const Edit& edit : edits) {
    if (edit.lease != 0 && !leases_.contains(edit.lease)) fail(ErrorKind::unavailable, "no lease");
  }
  // Other users of this etcd take revisions too.
  revision_ += 1 + world_.below(2);
  for (const auto& [key, value, lease] : edits) {
    if (!value && !keys_.contains(key)) continue;
    const Revision created = keys_.contains(key) ? keys_.at(key).first.created : revision_;
    const KeyValue& now = history[revision_].emplace_back(KeyValue{key, value, created, revision_});
    value ? void(keys_[key] = {now, lease}) : void(keys_.erase(key));
    if (!key.ends_with("/head")) world_.trace("etcd {} {} {}", revision_, key, value.value_or("-"));
  }
  for (const Action& wake : std::exchange(waiting, {})) wake();
  return revision_;
}

LeaseId EtcdServer::grant(Duration life) {
  leases_[++leases_granted_] = {life, world_.now()};
  expire(leases_granted_);
  return leases_granted_;
}

Duration EtcdServer::end_of(const Lease& lease) const {
  return std::max(lease.renewed, down_until_) + lease.life;
}

void EtcdServer::expire(LeaseId lease) {
  if (!leases_.contains(lease)) return;
  const Duration left = end_of(leases_.at(lease)) - world_.now();
  if (left <= 0s) return revoke(lease);
  world_.after(left + world_.between(0s, 500ms), [this, lease] { expire(lease); });
}

bool EtcdServer::keep_alive(LeaseId lease) {
  if (!leases_.contains(lease) || world_.now() >= end_of(leases_.at(lease))) return false;
  leases_.at(lease).renewed = world_.now();
  return true;
}

void EtcdServer::revoke(LeaseId lease) {
  leases_.erase(lease);
  std::vector<Edit> edits;
  for (const auto& [key, stored] : keys_) {
    if (stored.second == lease) edits.push_back({key});
  }
  if (!edits.empty()) commit({}, edits);
}

bool EtcdServer::answers(const Process& process) const {
  return world_.now() >= down_until_ && !cut_off.contains(process.host);
}

void SimulatedEtcd::exchange(Deadline deadline, std::function<Action()> work,
                             const Action& failed) {
  World& world = process_.world;
  // The call has been answered once this is null.
  const auto alarm = std::make_shared<Loop::Alarm>();
  const auto end = [alarm](const Action& action) {
    if (std::exchange(*alarm, nullptr)) action();
  };
  const bool fails_early = is_closed_ || world.chance(server_.mishap_percent / 2) ||
                           (!server_.answers(process_) && world.chance(50));
  *alarm = process_.at(fails_early ? std::min(deadline, process_.now() + 1ms) : deadline,
                       [end, failed] { end(failed); });
  if (is_closed_ || process_.is_dead) return;
  const bool is_late = world.chance(server_.mishap_percent / 2);
  const Duration delay = is_late ? world.between(0s, 5s) : world.delay(server_.latency);
  world.after(delay, [=, this, &world, work = std::move(work)] {
    if (!server_.answers(process_)) return;
    Action answer = failed;
    attempt([&] { answer = work(); });
    if (world.chance(server_.mishap_percent / 2)) return;
    process_.deliver(Process::Inbox::etcd, world.delay(server_.latency),
                     [end, answer] { end(answer); });
  });
}

template <class T>
Later<T> SimulatedEtcd::call(Deadline deadline, std::function<T()> work) {
  Later<T> answer;
  exchange(
      deadline,
      [answer, work]() -> Action { return [answer, value = work()] { answer.set(value); }; },
      [answer] { answer.fail(Error(ErrorKind::unavailable, "etcd did not answer")); });
  return answer;
}

Later<Snapshot> SimulatedEtcd::load(const std::string& prefix, Duration patience) {
  return call<Snapshot>(process_.now() + patience, [=, this] { return server_.load(prefix); });
}

Later<Revision> SimulatedEtcd::modified(const std::string& key, Deadline deadline) {
  return call<Revision>(deadline, [=, this] { return server_.modified(key); });
}

Later<std::optional<Revision>> SimulatedEtcd::commit(const std::vector<Guard>& guards,
                                                     const std::vector<Edit>& edits,
                                                     Deadline deadline) {
  return call<std::optional<Revision>>(deadline,
                                       [=, this] { return server_.commit(guards, edits); });
}

Later<LeaseId> SimulatedEtcd::grant(std::chrono::seconds life, Deadline deadline) {
  return call<LeaseId>(deadline, [=, this] { return server_.grant(life); });
}

Later<bool> SimulatedEtcd::keep_alive(LeaseId lease, Deadline deadline) {
  return call<bool>(deadline, [=, this] { return server_.keep_alive(lease); });
}

Later<Done> SimulatedEtcd::revoke(LeaseId lease, Deadline deadline) {
  return call<Done>(deadline, [=, this] {
    server_.revoke(lease);
    return Done{};
  });
}

struct SimulatedEtcd::Watch {
  std::uint64_t number;
  Revision after;
  std::function<void(std::vector<KeyValue>)> changed;
  std::function<void(bool)> lost;
};

// All keys belong to the one cluster, so the prefix leaves none out.
std::shared_ptr<void> SimulatedEtcd::watch(const std::string& /*prefix*/, Revision after,
                                           std::function<void(std::vector<KeyValue>)> changed,
                                           std::function<void(bool)> lost) {
  auto watch =
      std::make_shared<Watch>(Watch{++watches_made_, after, std::move(changed), std::move(lost)});
  follow(watch);
  return watch;
}

void SimulatedEtcd::follow(const std::weak_ptr<Watch>& weak) {
  World& world = process_.world;
  const Duration delay = std::max(world.delay(server_.latency), lags_until_ - world.now());
  process_.deliver(Process::Inbox::etcd, delay, [this, &world, weak] {
    const std::shared_ptr<Watch> watch = weak.lock();
    if (!watch || watch->number != watches_made_ || is_closed_ || process_.is_dead) return;
    if (!server_.answers(process_) || world.chance(server_.mishap_percent / 2)) {
      if (world.chance(50)) watch->lost(false);
      return;
    }
    if (watch->after < server_.compacted) return watch->lost(true);
    std::vector<KeyValue> changes;
    auto next = server_.history.upper_bound(watch->after);
    for (int left = 1 + world.below(8); left > 0 && next != server_.history.end(); --left, ++next) {
      changes.insert(changes.end(), next->second.begin(), next->second.end());
      watch->after = next->first;
    }
    const Action go_on = [this, weak] { follow(weak); };
    next != server_.history.end() ? go_on() : server_.waiting.push_back(go_on);
    if (!changes.empty()) watch->changed(std::move(changes));
  });
}

}  // namespace roost::cluster::simulation
