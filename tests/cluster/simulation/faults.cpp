// The faults that strike a simulated cluster at random, and an operator's changes to it.
#include "tests/cluster/simulation/faults.hpp"

namespace roost::cluster::simulation {
namespace {

constexpr std::size_t most_hosts = 6;

}  // namespace

void Faults::strike_for(Duration time) {
  const std::array all{&Faults::kill,         &Faults::stop,           &Faults::kill_all,
                       &Faults::pause,        &Faults::isolate,        &Faults::cut_wires,
                       &Faults::lose_packets, &Faults::cut_from_etcd,  &Faults::lose_etcd,
                       &Faults::shake_etcd,   &Faults::lag_watch,      &Faults::fill,
                       &Faults::stall_engine, &Faults::break_hardware, &Faults::add_node,
                       &Faults::drain,        &Faults::replace};
  // A run with few kinds of fault has many of each, and so reaches what a mix of all would not.
  std::vector<Fault> chosen(2 + world_.below(5));
  for (Fault& fault : chosen) fault = all[world_.below(all.size())];
  const Duration calm = world_.between(500ms, 4s);
  for (const Duration end = world_.now() + time; world_.now() < end;) {
    world_.run_for(world_.between(0s, calm));
    const Duration lasts = world_.between(10ms, world_.chance(50) ? 1s : 7s);
    const int host = world_.below(cluster_.hosts.size());
    const Fault fault = chosen[world_.below(chosen.size())];
    world_.trace("FAULT {} at n{} for {} s", std::ranges::find(all, fault) - all.begin(), host,
                 Seconds(lasts).count());
    (this->*fault)(host, lasts);
    after(lasts, [] {});
  }
  while (unended_ > 0) world_.run_for(100ms);
}

void Faults::after(Duration time, Action action) {
  ++unended_;
  world_.after(time, [this, action = std::move(action)] {
    action();
    --unended_;
  });
}

void Faults::set_for(Duration time, int& percent, int value) {
  percent = value;
  after(time, [&percent] { percent = 0; });
}

void Faults::cut(int from, int to, Duration time) {
  after(time,
        [this, cut = cluster_.wires.cuts.emplace(from, to)] { cluster_.wires.cuts.erase(cut); });
}

void Faults::order(int host, NodeAction action, int tries) {
  ++unended_;
  const ManageNode request{cluster_.hosts[host].name, action};
  cluster_.submit(world_.below(cluster_.hosts.size()), request, 5s, [=, this](const Reply& reply) {
    const auto* error = std::get_if<Error>(&reply);
    const bool is_over = error == nullptr || error->kind() == ErrorKind::not_found;
    if (!is_over && tries != 1) after(300ms, [=, this] { order(host, action, tries - 1); });
    --unended_;
  });
}

void Faults::kill(int host, Duration time) {
  cluster_.kill(host, world_.chance(30));
  after(time, [=, this] { cluster_.start(host); });
}

void Faults::stop(int host, Duration time) {
  cluster_.stop(host);
  if (cluster_.hosts[host].node != nullptr) {
    return after(100ms, [=, this, node = cluster_.hosts[host].node] {
      cluster_.hosts[host].node == node ? stop(host, time - 100ms)
                                        : after(time, [=, this] { cluster_.start(host); });
    });
  }
  after(time, [=, this] { cluster_.start(host); });
}

void Faults::kill_all(int /*host*/, Duration time) {
  for (int host = 0; host < std::ssize(cluster_.hosts); ++host)
    kill(host, world_.between(0s, time));
}

void Faults::pause(int host, Duration time) {
  if (Node* node = cluster_.hosts[host].node) node->process.pause(time);
}

void Faults::isolate(int host, Duration time) {
  for (int other = 0; other < std::ssize(cluster_.hosts); ++other) {
    cut(host, other, time);
    cut(other, host, time);
  }
  if (world_.chance(60)) cut_from_etcd(host, time);
}

void Faults::cut_wires(int host, Duration time) {
  const int other = world_.below(cluster_.hosts.size());
  cut(host, other, time);
  if (world_.chance(50)) cut(other, host, time);
}

void Faults::lose_packets(int /*host*/, Duration time) {
  set_for(time, cluster_.wires.loss_percent, 1 + world_.below(20));
}

void Faults::cut_from_etcd(int host, Duration time) {
  after(time,
        [this, cut = cluster_.etcd.cut_off.insert(host)] { cluster_.etcd.cut_off.erase(cut); });
}

void Faults::lose_etcd(int /*host*/, Duration time) {
  cluster_.etcd.go_down_for(time);
}

void Faults::shake_etcd(int /*host*/, Duration time) {
  set_for(time, cluster_.etcd.mishap_percent, 2 + world_.below(50));
  after(world_.between(0s, time), [this] { cluster_.etcd.compact(); });
  // For the transactions that are still on their way.
  after(time + 5s, [] {});
}

void Faults::lag_watch(int host, Duration time) {
  if (Node* node = cluster_.node(host)) node->etcd.lag(time);
  if (world_.chance(50)) after(time - 1ms, [this] { cluster_.etcd.compact(); });
}

void Faults::fill(int host, Duration time) {
  Node* node = cluster_.node(host);
  if (node == nullptr) return;
  SimulatedEngine& engine = node->engine;
  set_for(time, world_.chance(60) ? engine.full_memory_percent : engine.full_disk_percent, 50);
}

void Faults::stall_engine(int host, Duration time) {
  if (Node* node = cluster_.node(host)) node->process.stall(Process::Inbox::engine, time);
}

void Faults::break_hardware(int host, Duration time) {
  Node* node = cluster_.node(host);
  if (node == nullptr) return;
  (world_.chance(50) ? node->engine.has_disk_failed : node->engine.has_device_failed) = true;
  after(time, [=, this] { kill(host, 100ms); });
}

void Faults::add_node(int /*host*/, Duration /*time*/) {
  if (cluster_.hosts.size() < most_hosts) cluster_.add_host(world_.chance(70));
}

void Faults::drain(int host, Duration time) {
  order(host, NodeAction::drain, 1);
  // An order that timed out may still be carried out.
  after(time + 5s, [=, this] { order(host, NodeAction::resume, 0); });
}

// A node is lost for good, unless it turns out to hold the only copy of something.
void Faults::replace(int host, Duration time) {
  Host& lost = cluster_.hosts[host];
  if (lost.is_retired || cluster_.hosts.size() >= most_hosts) return;
  lost.is_retired = true;
  cluster_.kill(host, true);
  after(time, [this] { cluster_.add_host(); });
  after(12s, [=, this, &lost] {
    const auto is_kept = [&](const std::string& name) {
      return !std::ranges::find(cluster_.hosts, name, &Host::name)->is_retired;
    };
    for (const Entry& entry : cluster_.entries()) {
      for (const Piece& piece : entry.pieces) {
        if (entry.durable && std::ranges::none_of(piece.copies, is_kept)) lost.is_retired = false;
      }
    }
    lost.is_retired ? order(host, NodeAction::forget, 0) : cluster_.start(host);
  });
}

}  // namespace roost::cluster::simulation
