// The requests about the cluster as a whole: its names, figures and nodes.
#include "cluster/overview.hpp"

#include <fmt/ranges.h>

#include "cluster/catalog.hpp"
#include "cluster/keeper.hpp"
#include "cluster/reigns.hpp"
#include "cluster/session.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

struct AskStats {
  static constexpr const char* tag = "stats";
  using Result = Stats;
};

void add(GraphStats& all, const GraphStats& part) {
  all.requests += part.requests;
  all.batches += part.batches;
  all.batch_sizes.resize(std::max(all.batch_sizes.size(), part.batch_sizes.size()));
  for (std::size_t i = 0; i < part.batch_sizes.size(); ++i)
    all.batch_sizes[i] += part.batch_sizes[i];
  all.largest_batch = std::max(all.largest_batch, part.largest_batch);
  all.queue_seconds += part.queue_seconds;
  all.compute_seconds += part.compute_seconds;
}

Stats sum(const std::vector<Stats>& parts) {
  Stats all;
  std::map<std::string, GraphStats> graphs;
  for (const Stats& part : parts) {
    all.requests += part.requests;
    all.batches += part.batches;
    all.devices.insert(all.devices.end(), part.devices.begin(), part.devices.end());
    all.host_budget_bytes += part.host_budget_bytes;
    all.host_used_bytes += part.host_used_bytes;
    all.commits += part.commits;
    all.plans += part.plans;
    all.compilations += part.compilations;
    all.streams += part.streams;
    all.nodes.insert(all.nodes.end(), part.nodes.begin(), part.nodes.end());
    for (const GraphStats& graph : part.graphs)
      add(graphs.try_emplace(graph.name, GraphStats{graph.name}).first->second, graph);
  }
  for (auto& [name, graph] : graphs) all.graphs.push_back(std::move(graph));
  return all;
}

}  // namespace

Overview::Overview(Parts& parts) : parts_(parts) {
  parts.peers.serve<AskStats>([this](AskStats, const Caller&) { return own_stats(); });
  parts.view.on_entry([this](const SharedEntry&, const SharedEntry& after) {
    if (!after) return;
    for (auto [wait, end] = waits_.equal_range(after->name); wait != end; ++wait)
      wait->second->notify();
  });
}

Later<Reply> Overview::list(const List& list, Deadline deadline) {
  co_await parts_.session.sync(deadline);
  const auto& entries = parts_.view.entries();
  const auto now = parts_.loop.wall_time();
  Names names;
  for (auto entry = entries.lower_bound(list.prefix);
       entry != entries.end() && entry->first.starts_with(list.prefix); ++entry) {
    if (!entry->second->expires || *entry->second->expires > now)
      names.names.push_back(entry->first);
  }
  co_return names;
}

Later<Reply> Overview::wait(const Wait& wait, Deadline deadline) {
  if (waits_.size() >= Limits::pending_waits)
    fail(ErrorKind::overloaded, "{} calls are waiting", waits_.size());
  Signal written(parts_.loop);
  const std::shared_ptr<void> listed(
      this, [this, place = waits_.emplace(wait.name, &written)](void*) { waits_.erase(place); });
  SharedEntry entry = co_await parts_.catalog.find(wait.name, deadline);
  const auto waiting = written.until(deadline, [&] {
    entry = parts_.view.find(wait.name);
    return entry && entry->version > wait.newer_than;
  });
  const bool is_written = co_await waiting;
  if (!is_written) fail(ErrorKind::timeout, "{} was not written in time", quote(wait.name));
  co_return Version{entry->version};
}

Later<Stats> Overview::own_stats() {
  co_await parts_.keeper.settle();
  const auto asked = parts_.keeper.run(GetStats{});
  Reply reply = co_await asked;
  auto stats = expect<Stats>(std::move(reply));
  NodeStats& own = stats.nodes.emplace_back(parts_.counts);
  own.name = parts_.name();
  own.batches = stats.batches;
  own.bytes_sent = parts_.network.bytes_sent();
  own.bytes_received = parts_.network.bytes_received();
  parts_.reigns.add_lag_to(own);
  stats.requests = requests_;
  for (DeviceStats& device : stats.devices) device.name.insert(0, own.name + '/');
  for (GraphStats& graph : stats.graphs) {
    const Located piece = parts_.view.locate(graph.name);
    graph.name = piece ? piece.entry->name : "";
  }
  std::erase_if(stats.graphs, [](const GraphStats& graph) { return graph.name.empty(); });
  co_return stats;
}

Later<Reply> Overview::stats(Deadline deadline) {
  const Deadline given_up = std::min(deadline, parts_.after(2 * patience));
  // A node that is out of touch can still tell of itself.
  std::set<std::string> nodes{parts_.name()};
  for (const auto& [name, node] : parts_.view.live_nodes()) {
    if (parts_.session.is_serving()) nodes.insert(name);
  }
  std::vector<Later<Stats>> asked;
  asked.reserve(nodes.size());
  for (const std::string& node : nodes)
    asked.push_back(parts_.peers.call(node, AskStats{}, given_up));
  std::vector<Stats> parts;
  for (const Later<Stats>& answer : asked) {
    try {
      Stats part = co_await answer;
      parts.push_back(std::move(part));
    } catch (const Error&) {
      parts_.check(deadline);
    }
  }
  co_return sum(parts);
}

Nodes Overview::nodes() const {
  const View& view = parts_.view;
  const Tally& tally = view.tally();
  Nodes nodes{parts_.settings.cluster,
              parts_.name(),
              parts_.session.is_serving(),
              {},
              static_cast<std::uint64_t>(tally.degraded),
              static_cast<std::uint64_t>(tally.unavailable)};
  for (const auto& [name, known] : view.known_nodes()) {
    const LiveNode* live = view.live(name);
    NodeInfo& node = nodes.nodes.emplace_back(live != nullptr ? live->info : NodeInfo{});
    const Tally::OfNode holds = tally.nodes.contains(name) ? tally.nodes.at(name) : Tally::OfNode{};
    node.name = name;
    node.copies = holds.copies;
    node.primaries = holds.primaries;
    if (live == nullptr) continue;
    node.state = !known.is_draining ? NodeState::up
                 : holds.copies > 0 ? NodeState::draining
                                    : NodeState::drained;
  }
  return nodes;
}

Later<Reply> Overview::manage(const ManageNode& order, Deadline deadline) {
  const View& view = parts_.view;
  while (true) {
    co_await parts_.session.await_service(deadline);
    co_await parts_.session.sync(deadline);
    const KnownNode* known = view.known(order.node);
    if (known == nullptr)
      fail(ErrorKind::not_found, "there is no node named {}", quote(order.node));
    std::vector<Guard> guards;
    std::vector<Edit> edits(1);
    edits[0].key = view.keys().known(order.node);
    for (const auto& [name, node] : view.known_nodes())
      guards.push_back({view.keys().known(name), node.modified});
    if (order.action == NodeAction::forget) {
      if (view.live(order.node) != nullptr) {
        fail(ErrorKind::conflict, "node {} is running; drain it and stop it first", order.node);
      }
    } else {
      KnownNode changed = *known;
      changed.is_draining = order.action == NodeAction::drain;
      if (changed.is_draining && !known->is_draining && view.count_eligible(known->has_disk) == 1) {
        fail(ErrorKind::conflict, "no other node could take the data of node {}", order.node);
      }
      edits[0].value = encode(changed);
    }
    const auto revision = co_await parts_.session.commit(std::move(guards), std::move(edits));
    if (revision) co_return Done{};
    parts_.check(deadline);
  }
}

}  // namespace roost::cluster
