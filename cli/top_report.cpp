// Turns two samples of counters into rates, and those into tables.
#include "cli/top_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace roost::cli {
namespace {

/// The counters of one thing at both moments. One that has begun again gives no negative rate.
template <class T>
struct Change {
  const T& before;
  const T& after;
  double seconds;

  template <class Counter>
  [[nodiscard]] double growth(Counter T::*counter) const {
    return after.*counter > before.*counter ? after.*counter - before.*counter : 0;
  }

  template <class Counter>
  [[nodiscard]] double rate(Counter T::*counter) const {
    return growth(counter) / seconds;
  }
};

/// What was not there before, such as a member that had not answered, has no rates yet.
template <class T, class Describe>
Json compare_each(const std::vector<T>& before, const std::vector<T>& after, double seconds,
                  Describe describe) {
  std::map<std::string_view, const T*> earlier;
  for (const T& each : before) earlier[each.name] = &each;
  Json all = Json::array();
  for (const T& each : after) {
    const auto found = earlier.find(each.name);
    all.push_back(
        describe(Change<T>{found != earlier.end() ? *found->second : each, each, seconds}));
  }
  return all;
}

Json mean(double sum, double count) {
  return count > 0 ? Json(sum / count) : Json();
}

Json describe_device(const Change<DeviceStats>& change) {
  const DeviceStats& device = change.after;
  return {{"name", device.name},
          {"used_bytes", device.used_bytes},
          {"budget_bytes", device.budget_bytes},
          {"bytes_in_per_second", change.rate(&DeviceStats::bytes_in)},
          {"bytes_out_per_second", change.rate(&DeviceStats::bytes_out)},
          {"peer_bytes_per_second",
           change.rate(&DeviceStats::bytes_sent) + change.rate(&DeviceStats::bytes_received)},
          {"evictions_per_second", change.rate(&DeviceStats::evictions)},
          {"failure", device.failure}};
}

Json describe_graph(const Change<GraphStats>& change) {
  const double requests = change.growth(&GraphStats::requests);
  const double batches = change.growth(&GraphStats::batches);
  return {{"name", change.after.name},
          {"requests", change.after.requests},
          {"requests_per_second", requests / change.seconds},
          {"batches_per_second", batches / change.seconds},
          {"mean_batch", mean(requests, batches)},
          {"mean_queue_seconds", mean(change.growth(&GraphStats::queue_seconds), requests)},
          {"mean_compute_seconds", mean(change.growth(&GraphStats::compute_seconds), batches)}};
}

Json describe_member(const Change<NodeStats>& change) {
  return {{"requests_per_second", change.rate(&NodeStats::requests)},
          {"batches_per_second", change.rate(&NodeStats::batches)},
          {"bytes_sent_per_second",
           change.rate(&NodeStats::bytes_sent) + change.rate(&NodeStats::nccl_bytes_sent)},
          {"bytes_received_per_second",
           change.rate(&NodeStats::bytes_received) + change.rate(&NodeStats::nccl_bytes_received)},
          {"replication_lag_seconds", change.after.replication_lag_seconds}};
}

Json describe_nodes(const Sample& before, const Sample& after, double seconds) {
  const std::vector<NodeStats>& members = after.stats.nodes;
  const Json loads = compare_each(before.stats.nodes, members, seconds, describe_member);
  Json nodes = Json::array();
  for (const NodeInfo& node : after.nodes.nodes) {
    nodes.push_back({{"name", node.name},
                     {"state", to_string(node.state)},
                     {"copies", node.copies},
                     {"primaries", node.primaries}});
    const auto found = std::ranges::find(members, node.name, &NodeStats::name);
    if (found != members.end()) nodes.back().update(loads[found - members.begin()]);
  }
  return nodes;
}

std::string as_name(const Json& value) {
  const std::string text = value;
  return text.empty() ? "-" : printable(text);
}

std::string as_number(const Json& value) {
  const double number = value;
  return number < 100 ? fmt::format("{:.3g}", number) : fmt::format("{:.0f}", number);
}

std::string as_bytes(const Json& value) {
  return format_bytes(static_cast<std::uint64_t>(value.get<double>()));
}

std::string as_time(const Json& value) {
  const double seconds = value;
  if (seconds < 9.995e-4) return fmt::format("{:.0f} us", seconds * 1e6);
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", seconds * 1e3)
                          : fmt::format("{:.1f} s", seconds);
}

struct Heading {
  const char* title;
  const char* key;
  std::string (*show)(const Json&);
};

std::string table_of(const Json& rows, const std::vector<Heading>& headings) {
  if (rows.empty()) return "";
  std::vector<Strings> lines(1);
  for (const Heading& heading : headings) lines[0].emplace_back(heading.title);
  for (const Json& row : rows) {
    Strings& cells = lines.emplace_back();
    for (const Heading& heading : headings) {
      const Json value = row.value(heading.key, Json());
      cells.push_back(value.is_null() ? "-" : heading.show(value));
    }
  }
  return "\n\n" + tabulate(lines);
}

}  // namespace

Json compare(const Sample& before, const Sample& after) {
  const double seconds = Seconds(after.time - before.time).count();
  const Change<Stats> all{before.stats, after.stats, seconds};
  Json graphs = compare_each(before.stats.graphs, after.stats.graphs, seconds, describe_graph);
  std::stable_sort(graphs.begin(), graphs.end(), [](const Json& left, const Json& right) {
    return left.at("requests_per_second") > right.at("requests_per_second");
  });
  Json report{{"seconds", seconds},
              // One of them was the second sample.
              {"requests_per_second", std::max(all.growth(&Stats::requests) - 1, 0.0) / seconds},
              {"batches_per_second", all.rate(&Stats::batches)},
              {"commits_per_second", all.rate(&Stats::commits)},
              {"host_used_bytes", after.stats.host_used_bytes},
              {"host_budget_bytes", after.stats.host_budget_bytes},
              {"plans", after.stats.plans},
              {"streams", after.stats.streams},
              {"devices",
               compare_each(before.stats.devices, after.stats.devices, seconds, describe_device)},
              {"graphs", std::move(graphs)},
              {"nodes", describe_nodes(before, after, seconds)}};
  if (after.nodes.cluster.empty()) return report;
  // A member that comes or goes takes all its past with it, into or out of the sums.
  for (const char* key : {"requests_per_second", "batches_per_second"}) {
    double sum = 0;
    for (const Json& node : report["nodes"]) sum += node.value(key, 0.0);
    report[key] = sum;
  }
  report.update({{"degraded", after.nodes.degraded}, {"unavailable", after.nodes.unavailable}});
  return report;
}

std::string report_text(const Json& report) {
  std::string text = fmt::format(
      "{} requests/s, {} batches/s, {} commits/s; host memory {} of {}; plans {}, streams {}",
      as_number(report["requests_per_second"]), as_number(report["batches_per_second"]),
      as_number(report["commits_per_second"]), as_bytes(report["host_used_bytes"]),
      as_bytes(report["host_budget_bytes"]), as_number(report["plans"]),
      as_number(report["streams"]));
  if (report.contains("degraded")) {
    text += fmt::format("\nshards: {} degraded, {} unavailable", as_number(report["degraded"]),
                        as_number(report["unavailable"]));
  }
  text += table_of(report["nodes"], {{"NODE", "name", as_name},
                                     {"STATE", "state", as_name},
                                     {"REQUESTS/S", "requests_per_second", as_number},
                                     {"BATCHES/S", "batches_per_second", as_number},
                                     {"SENT/S", "bytes_sent_per_second", as_bytes},
                                     {"RECEIVED/S", "bytes_received_per_second", as_bytes},
                                     {"LAG", "replication_lag_seconds", as_time},
                                     {"COPIES", "copies", as_number}});
  text += table_of(report["devices"], {{"DEVICE", "name", as_name},
                                       {"USED", "used_bytes", as_bytes},
                                       {"BUDGET", "budget_bytes", as_bytes},
                                       {"IN/S", "bytes_in_per_second", as_bytes},
                                       {"OUT/S", "bytes_out_per_second", as_bytes},
                                       {"PEERS/S", "peer_bytes_per_second", as_bytes},
                                       {"EVICTIONS/S", "evictions_per_second", as_number},
                                       {"FAILURE", "failure", as_name}});
  return text + table_of(report["graphs"], {{"GRAPH", "name", as_name},
                                            {"REQUESTS/S", "requests_per_second", as_number},
                                            {"BATCHES/S", "batches_per_second", as_number},
                                            {"BATCH", "mean_batch", as_number},
                                            {"QUEUE", "mean_queue_seconds", as_time},
                                            {"COMPUTE", "mean_compute_seconds", as_time},
                                            {"TOTAL", "requests", as_number}});
}

}  // namespace roost::cli
