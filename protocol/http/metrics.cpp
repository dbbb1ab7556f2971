// Names each figure, and has prometheus-cpp write them.
#include "protocol/http/metrics.hpp"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <span>

namespace roost::protocol::http {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

class Page {
 public:
  /// For the samples that follow.
  void label(Labels labels) { labels_ = std::move(labels); }

  void counter(const char* name, double value, const char* help) {
    add(name, MetricType::Counter, help).counter.value = value;
  }

  void gauge(const char* name, double value, const char* help) {
    add(name, MetricType::Gauge, help).gauge.value = value;
  }

  /// `counts` has an entry for each bound, as far as it goes, and then any for what is above them.
  void histogram(const char* name, std::span<const double> bounds,
                 std::span<const std::uint64_t> counts, double sum, const char* help) {
    ClientMetric::Histogram& histogram = add(name, MetricType::Histogram, help).histogram;
    histogram.sample_sum = sum;
    for (std::size_t i = 0; i < std::max(bounds.size(), counts.size()); ++i) {
      if (i < counts.size()) histogram.sample_count += counts[i];
      if (i < bounds.size()) histogram.bucket.push_back({histogram.sample_count, bounds[i]});
    }
    histogram.bucket.push_back({histogram.sample_count, std::numeric_limits<double>::infinity()});
  }

  [[nodiscard]] std::string text() const {
    return prometheus::TextSerializer().Serialize(families_);
  }

 private:
  ClientMetric& add(const char* name, MetricType type, const char* help) {
    const auto [place, is_new] = places_.emplace(name, families_.size());
    if (is_new) families_.push_back({std::string("roost_") + name, help, type});
    ClientMetric& metric = families_[place->second].metric.emplace_back();
    metric.label = labels_;
    return metric;
  }

  Labels labels_;
  std::map<std::string_view, std::size_t> places_;
  std::vector<prometheus::MetricFamily> families_;
};

void add_calls(Page& page, const Method& method, const Meter& meter) {
  const Labels labels{{"protocol", std::string(method.protocol)},
                      {"method", std::string(method.name)}};
  const auto count = [&](std::string_view outcome, std::uint64_t calls) {
    page.label({labels[0], labels[1], {"outcome", std::string(outcome)}});
    page.counter("requests_total", calls, "Requests that this server has answered.");
  };
  count("ok", meter.successes);
  for (const auto& [kind, calls] : meter.failures) count(to_string(kind), calls);
  page.label(labels);
  page.histogram("request_duration_seconds", Meter::bounds_seconds, meter.durations, meter.seconds,
                 "From the arrival of a request until its answer is ready to be sent.");
}

void add_server(Page& page, const ServerState& server, bool is_ready) {
  page.label({{"version", ROOST_VERSION}});
  page.gauge("build_info", 1, "The version of this server.");
  page.label({});
  page.gauge("ready", is_ready, "Whether this node is serving and all its devices work.");
  page.gauge("connections", server.connections, "Clients that have been let in.");
  page.gauge("transfer_used_bytes", server.transfer_bytes,
             "Memory that uploads, bodies and unread answers hold.");
  for (const auto& [protocol, refusals] : server.counts.refusals) {
    page.label({{"protocol", std::string(protocol)}});
    page.counter("refused_logins_total", refusals, "Clients that were not let in.");
  }
  for (const auto& [method, meter] : server.counts.meters) add_calls(page, method, meter);
}

void add_device(Page& page, const DeviceStats& device) {
  page.label({{"device", device.name}});
  page.gauge("device_up", device.failure.empty(), "Whether the device works.");
  page.gauge("device_budget_bytes", device.budget_bytes, "Memory that Roost may take on it.");
  page.gauge("device_used_bytes", device.used_bytes, "Memory in use.");
  page.gauge("device_reserved_bytes", device.reserved_bytes, "Memory in use or kept for reuse.");
  page.gauge("device_packed_bytes", device.packed_bytes, "Memory of packed forms of tensors.");
  page.counter("device_driver_allocations_total", device.driver_allocations,
               "Calls to the driver's allocator.");
  page.counter("device_evictions_total", device.evictions, "Tensors that moved to the host.");
  page.counter("device_promotions_total", device.promotions, "Tensors that moved to the device.");
  page.counter("device_packings_total", device.packings, "Packed forms that were made.");
  for (const auto& [direction, bytes] : {std::pair("from_host", device.bytes_in),
                                         {"to_host", device.bytes_out},
                                         {"from_device", device.bytes_received},
                                         {"to_device", device.bytes_sent}}) {
    page.label({{"device", device.name}, {"direction", direction}});
    page.counter("device_transferred_bytes_total", bytes, "Bytes copied to and from the device.");
  }
}

// A graph that has just been replaced may be listed twice.
std::map<std::string, GraphStats> merge_by_name(const std::vector<GraphStats>& graphs) {
  std::map<std::string, GraphStats> merged;
  for (const GraphStats& graph : graphs) {
    GraphStats& sum = merged[graph.name];
    sum.requests += graph.requests;
    sum.queue_seconds += graph.queue_seconds;
    sum.compute_seconds += graph.compute_seconds;
    sum.batch_sizes.resize(std::max(sum.batch_sizes.size(), graph.batch_sizes.size()));
    std::ranges::transform(graph.batch_sizes, sum.batch_sizes, sum.batch_sizes.begin(),
                           std::plus());
  }
  return merged;
}

void add_totals(Page& page, const Stats& stats) {
  page.label({});
  page.gauge("host_budget_bytes", stats.host_budget_bytes, "Memory for host and cached data.");
  page.gauge("host_used_bytes", stats.host_used_bytes, "Memory set aside for such data.");
  page.gauge("plans", stats.plans, "Compiled plans in the cache.");
  page.gauge("streams", stats.streams, "Open streams.");
  page.counter("commits_total", stats.commits, "Syncs to disk, each for one or more writes.");
  page.counter("compilations_total", stats.compilations, "Plans that were compiled.");
  constexpr std::array<double, 10> sizes{1, 3, 7, 15, 31, 63, 127, 255, 511, 1023};
  for (const auto& [name, graph] : merge_by_name(stats.graphs)) {
    page.label({{"graph", name}});
    page.histogram("graph_batch_requests", sizes, graph.batch_sizes, graph.requests,
                   "The requests in each batch of a stored graph.");
    page.counter("graph_queue_seconds_total", graph.queue_seconds,
                 "Time that requests waited for a device.");
    page.counter("graph_compute_seconds_total", graph.compute_seconds,
                 "Time that batches took on devices.");
  }
}

void add_batches(Page& page, std::uint64_t batches) {
  page.label({});
  page.counter("batches_total", batches, "Executions on this node's devices.");
}

void add_member(Page& page, const NodeStats& member) {
  add_batches(page, member.batches);
  page.label({{"node", member.name}});
  page.gauge("replication_lag_seconds", member.replication_lag_seconds,
             "The age of the oldest write that a replica has not confirmed.");
  page.gauge("unconfirmed_writes", member.unconfirmed_writes,
             "Writes that replicas have not confirmed.");
  page.counter("failovers_total", member.promotions, "Times that it became a shard's primary.");
  page.counter("repairs_total", member.repairs, "Copies that it made or brought up to date.");
  const auto add_link = [&](const char* link, const char* direction, std::uint64_t bytes) {
    page.label({{"node", member.name}, {"link", link}, {"direction", direction}});
    page.counter("peer_transferred_bytes_total", bytes, "Bytes to and from other members.");
  };
  add_link("network", "sent", member.bytes_sent);
  add_link("network", "received", member.bytes_received);
  add_link("nccl", "sent", member.nccl_bytes_sent);
  add_link("nccl", "received", member.nccl_bytes_received);
}

void add_cluster(Page& page, const Nodes& nodes) {
  page.label({});
  page.gauge("cluster_degraded_shards", nodes.degraded, "Shards with too few live copies.");
  page.gauge("cluster_unavailable_shards", nodes.unavailable, "Shards with no live copy.");
  for (const NodeState state :
       {NodeState::up, NodeState::draining, NodeState::drained, NodeState::down}) {
    page.label({{"state", std::string(to_string(state))}});
    page.gauge("cluster_nodes", std::ranges::count(nodes.nodes, state, &NodeInfo::state),
               "Members of the cluster.");
  }
}

// An embedded member has no address, and no port to be scraped at.
bool speaks_for_cluster(const Nodes& nodes) {
  return nodes.is_serving && std::ranges::none_of(nodes.nodes, [&](const NodeInfo& other) {
           return other.state != NodeState::down && !other.address.empty() &&
                  other.name < nodes.self;
         });
}

}  // namespace

std::string write_metrics(const ServerState& server, const Survey& survey) {
  Page page;
  add_server(page, server, survey.is_ready);
  if (!survey.nodes || !survey.stats) return page.text();
  const Nodes& nodes = *survey.nodes;
  const Stats& stats = *survey.stats;
  for (const DeviceStats& device : stats.devices) {
    if (survey.owns(device)) add_device(page, device);
  }
  if (nodes.cluster.empty()) {
    add_batches(page, stats.batches);
    add_totals(page, stats);
    return page.text();
  }
  const auto self = std::ranges::find(stats.nodes, nodes.self, &NodeStats::name);
  if (self != stats.nodes.end()) add_member(page, *self);
  if (speaks_for_cluster(nodes)) {
    add_totals(page, stats);
    add_cluster(page, nodes);
  }
  return page.text();
}

}  // namespace roost::protocol::http
