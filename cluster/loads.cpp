// Heartbeats between members, and what they tell of each one's memory.
#include "cluster/loads.hpp"

#include "cluster/keeper.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {
namespace {

struct Heartbeat {
  static constexpr const char* tag = "heartbeat";
  using Result = std::vector<DeviceLoad>;
  OpenClaims claims;
};

}  // namespace

Loads::Loads(Parts& parts) : parts_(parts) {
  parts.peers.serve<Heartbeat>([this](const Heartbeat& beat, const Caller& caller) {
    parts_.claims.end_all_but(caller, beat.claims);
    return measure();
  });
  parts.view.on_nodes([this] { note_the_dead(); });
}

Flow Loads::beat() {
  while (!parts_.is_closing) {
    for (const auto& [name, node] : parts_.view.live_nodes()) {
      if (!being_asked_.contains(name)) (void)ask(name);
    }
    co_await sleep(parts_.loop, renewal_time);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Done> Loads::ask(std::string node) {
  Heard heard{parts_.view.incarnation(node)};
  being_asked_.insert(node);
  try {
    const auto asked =
        parts_.peers.call(node, Heartbeat{parts_.claims.own()}, parts_.after(2 * patience));
    heard.devices = co_await asked;
    heard.is_reachable = true;
    if (parts_.view.live(node) != nullptr) missed_since_.erase(node);
  } catch (const Error&) {
    heard.devices = heard_[node].devices;
    if (parts_.view.live(node) != nullptr && parts_.session.is_serving()) {
      (void)parts_.session.suspect(node);
    }
  }
  being_asked_.erase(node);
  heard_[node] = std::move(heard);
  co_return Done{};
}

Later<std::vector<DeviceLoad>> Loads::measure() {
  const auto asked = parts_.keeper.run(GetStats{});
  Reply reply = co_await asked;
  const auto stats = expect<Stats>(std::move(reply));
  std::vector<DeviceLoad> devices;
  for (const DeviceStats& device : stats.devices) {
    if (!device.failure.empty()) continue;
    devices.push_back({device.name, device.budget_bytes,
                       device.used_bytes - std::min(device.used_bytes, device.packed_bytes)});
  }
  co_return devices;
}

void Loads::note_the_dead() {
  const View& view = parts_.view;
  std::erase_if(heard_, [&](const auto& heard) { return view.live(heard.first) == nullptr; });
  std::erase_if(missed_since_,
                [&](const auto& missed) { return view.known(missed.first) == nullptr; });
  for (const auto& [name, node] : view.known_nodes()) {
    if (heard_.contains(name)) continue;
    const bool is_news = missed_since_.try_emplace(name, parts_.loop.now()).second;
    if (is_news && view.live(name) == nullptr && name != parts_.name()) {
      parts_.settings.log.warn("node_down", {{"node", name}});
    }
  }
}

Later<Roster> Loads::survey() {
  std::vector<Later<Done>> asked;
  for (const auto& [name, node] : parts_.view.live_nodes()) {
    const auto heard = heard_.find(name);
    // One that has only just joined may have refused the first heartbeat.
    const bool is_news = heard == heard_.end() || heard->second.incarnation != node.incarnation ||
                         (!heard->second.is_reachable && heard->second.devices.empty() &&
                          !being_asked_.contains(name));
    if (is_news) asked.push_back(ask(name));
  }
  co_await gather_all(std::move(asked));
  co_return roster();
}

Roster Loads::roster() const {
  const View& view = parts_.view;
  Roster roster;
  for (const auto& [name, known] : view.known_nodes()) {
    Standing& node = roster.emplace_back(
        Standing{name, view.live(name) != nullptr, false, known.is_draining, known.has_disk});
    const auto missed = missed_since_.find(name);
    node.is_awaited = missed != missed_since_.end() &&
                      parts_.loop.now() < missed->second + parts_.settings.repair_after;
    if (const auto heard = heard_.find(name); heard != heard_.end()) {
      node.is_reachable = heard->second.is_reachable;
      node.devices = heard->second.devices;
    }
    for (const DeviceLoad& device : node.devices) {
      node.memory.budget_bytes += device.budget_bytes;
      node.memory.used_bytes += device.used_bytes;
    }
    if (view.tally().nodes.contains(name)) node.holds = view.tally().nodes.at(name);
  }
  return roster;
}

bool Loads::is_reachable(const std::string& node) const {
  const auto heard = heard_.find(node);
  return parts_.view.live(node) != nullptr && (heard == heard_.end() || heard->second.is_reachable);
}

bool Loads::has_failed(const std::string& device) const {
  const auto own = heard_.find(parts_.name());
  return own != heard_.end() && own->second.is_reachable &&
         std::ranges::count(own->second.devices, device, &DeviceLoad::name) == 0;
}

void Loads::promise(const std::string& node, const std::string& device, std::int64_t bytes) {
  const auto heard = heard_.find(node);
  if (heard == heard_.end() || heard->second.devices.empty()) return;
  std::vector<DeviceLoad>& devices = heard->second.devices;
  auto found = std::ranges::find(devices, device, &DeviceLoad::name);
  if (found == devices.end()) found = devices.begin();
  found->used_bytes =
      std::max<std::int64_t>(0, static_cast<std::int64_t>(found->used_bytes) + bytes);
}

}  // namespace roost::cluster
